# The released manual's programs still pass, and the runs that the released build suspended finish.
. .ci/shared.sh
has_shared "the check against the released build" || exit 0

# The check reads the released manual from the git history.
if [ "$(git rev-parse --is-shallow-repository)" = true ]; then
  echo "this step needs the whole git history: run 'git fetch --unshallow'" >&2
  exit 1
fi
python3 ../shared/released/check.py .
