# Lets the Python that runs Byleave use user namespaces, and leaves the restriction on for all else.
# It applies to whatever that Python runs, so give Byleave one of its own: uv tool install --managed-python
abi <abi/4.0>,
include <tunables/global>

profile byleave "PROGRAM" flags=(unconfined) {
  userns,

  include if exists <local/byleave>
}
