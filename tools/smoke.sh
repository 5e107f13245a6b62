#!/usr/bin/env bash
# Trains, tests, learns, detects and exports with the kfsod of the environment $1, outside the checkout.
set -euo pipefail
bin="$(cd "$1/bin" && pwd)"
scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

package() { "$bin/python" -c "import $1; print($1.__path__[0])"; }
sample="$(package kfsod)/sample"

"$bin/kfsod" train kfsod_demo --cfg-options train_cfg.max_iters=4
"$bin/kfsod" train kfsod_demo --resume --cfg-options train_cfg.max_iters=8
"$bin/kfsod" test kfsod_demo work_dirs/kfsod_demo/iter_8.pth --cfg-options model.test_cfg.rpn.max_per_img=5
mkdir -p crops/starfish
cp "$sample/images/0001.jpg" crops/starfish
"$bin/kfsod" detect crops "$sample/images/0010.jpg" --out found
test -s found/detections.json
if "$bin/python" -c "import onnx" 2>/dev/null; then
    "$bin/kfsod" export crops --effort quick --out starfish.onnx
    "$bin/kfsod" detect starfish.onnx "$sample/images/0010.jpg" --out exported
fi
"$bin/kfsod" train local_descriptor --cfg-options train_cfg.max_iters=4
test -s "$(package kfsod.serve.page)/static/vendor/preact.umd.js"

if "$bin/python" -c "import mmcv._ext" 2>/dev/null; then
    "$bin/python" "$(package mmdet)/.mim/tools/train.py" \
        "$(package kfsod.configs)/mixed/kfsod_fpn.py" --cfg-options train_cfg.max_iters=5
fi
echo "All steps ran."
