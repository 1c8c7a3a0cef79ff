"""What a job may touch, worked out from the policy, and the interface of the back ends that enforce it."""
