# A Job for a namespace that enforces the restricted Pod Security Standard. Put in your image and repository,
# and make the Secret `byleave-model` with ANTHROPIC_API_KEY or OPENAI_API_KEY. For a private repository, also
# make the Secret `byleave-git`, whose key `credentials` is a line such as https://USER:TOKEN@git.example.com
apiVersion: v1
kind: ConfigMap
metadata:
  name: byleave-job
# Not in `env`, where Kubernetes puts a variable's value, a secret's too, in the place of each $(NAME).
data:
  REPOSITORY: https://git.example.com/team/project.git
  BRANCH: main
  JOB_BASE: HEAD
  JOB_PROVIDER: anthropic
  JOB_MODEL: MODEL
  JOB_INSTALL: python3 -m venv .venv && .venv/bin/pip install -e . pytest
  JOB_PROMPT: Bring CHANGES.md up to date
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: byleave-results
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 1Gi }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: byleave
spec:
  backoffLimit: 0 # Another try would spend the budget again.
  activeDeadlineSeconds: 1800
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        - name: clone # Only this container has the repository's login.
          image: YOUR-REGISTRY/byleave:TAG
          command:
            - sh
            - -c
            - >-
              git -c credential.helper='store --file=/login/credentials'
              clone --quiet --branch="$BRANCH" -- "$REPOSITORY" /work/project
          envFrom:
            - configMapRef: { name: byleave-job }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: work, mountPath: /work }
            - { name: login, mountPath: /login, readOnly: true }
      containers:
        - name: job
          image: YOUR-REGISTRY/byleave:TAG
          command: [byleave-job]
          workingDir: /work/project
          envFrom:
            - configMapRef: { name: byleave-job }
            - secretRef: { name: byleave-model }
          env:
            - name: POD
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            - name: JOB_RESULTS
              value: /results/$(POD)
          resources:
            requests: { cpu: "1", memory: 2Gi }
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: work, mountPath: /work }
            - { name: tmp, mountPath: /tmp }
            - { name: home, mountPath: /home/byleave }
            - { name: results, mountPath: /results }
      volumes:
        - { name: work, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
        - { name: home, emptyDir: {} }
        - { name: login, secret: { secretName: byleave-git, optional: true } }
        - { name: results, persistentVolumeClaim: { claimName: byleave-results } }
