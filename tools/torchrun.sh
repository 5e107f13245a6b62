#!/usr/bin/env bash
# Runs a kfsod command in $1 processes. On several machines, set NNODES, NODE_RANK and MASTER_ADDR.
exec "${PYTHON:-python}" -m torch.distributed.run \
    --nnodes="${NNODES:-1}" --node-rank="${NODE_RANK:-0}" \
    --master-addr="${MASTER_ADDR:-127.0.0.1}" --master-port="${PORT:-29500}" \
    --nproc-per-node="$1" -m kfsod "${@:2}" --launcher pytorch
