# Sourced by steps that need ../shared, which is not part of the repository.

# has_shared WHAT: whether that folder is there. If not, WHAT is skipped, which in CI is a failure.
has_shared() {
  [ ! -d ../shared ] || return 0
  if [ "${CI:-}" = true ]; then
    echo "../shared is missing, and CI may not skip $1" >&2
    exit 1
  fi
  echo "../shared is missing: skipping $1"
  return 1
}
