# The requests of a spread of models and settings fit the types of the vendors' Python SDKs.
. .ci/tools.sh
requirements=providers/tests/sdk_types/requirements.txt
sdks=$TOOLS/vendor-sdks
if ! cmp -s "$requirements" "$sdks/.installed"; then
  rm -rf "$sdks"
  python3 -m venv "$sdks"
  "$sdks/bin/pip" install -q -r "$requirements"
  cp "$requirements" "$sdks/.installed"
fi
PATH=$sdks/bin:$PATH cargo test --workspace --test providers -- --ignored sdk_types:: botocore
