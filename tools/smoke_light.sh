#!/usr/bin/env bash
# Checks the light install in the environment $1, outside the checkout. $2 is an export of the
# classes of the bundled examples.
set -euo pipefail
readonly LIMIT_MB=400
environment="$(cd "$1" && pwd)"
exported="$(cd "$(dirname "$2")" && pwd)/$(basename "$2")"
sample="$(cd "$(dirname "$0")/../projects/kfsod/sample" && pwd)"
scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

fail() { echo "$1" >&2; exit 1; }

for package in torch mmcv mmdet mmengine; do
    if "$environment/bin/python" -c "import $package" 2>/dev/null; then
        fail "The light install holds $package."
    fi
done

megabytes=$(($(du -sk "$environment" | cut -f1) * 1024 / 1000000))
((megabytes < LIMIT_MB)) || fail "The light install takes $megabytes MB; the limit is $LIMIT_MB."

"$environment/bin/kfsod" detect "$exported" "$sample/images/0010.jpg" --out found --format csv
grep -q starfish found/detections.csv || fail "The photo's starfish was not found."
"$environment/bin/kfsod" eval "$exported" "$sample/test.json"
echo "The light install takes $megabytes MB, and all steps ran."
