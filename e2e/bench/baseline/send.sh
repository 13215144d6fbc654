#!/bin/sh
# Sends each worker all that the folder "parcels" links to, as it is.
# shellcheck disable=SC2154 # See common.sh.
# shellcheck source=/dev/null
. "$kit/common.sh"

for worker in $workers; do
  tar -chb 512 -C parcels . | on "$worker" 'cat >/dev/null'
done
