#!/bin/sh
# The node's part of a probe; see probe.go for what the facts mean.
# shellcheck disable=SC2154 # Variables come from the host driver's script.

fact() { printf 'more %s\n' "$*"; }

for tool in $node_tools; do
  command -v "$tool" >/dev/null || fact missing "$tool"
done
[ -e /sys/fs/cgroup/cgroup.controllers ] || fact cgroup-v1
[ ! -e "$run/reload-owed" ] || fact reload-owed
if [ -x /usr/local/bin/reckon-node ]; then
  /usr/local/bin/reckon-node check 2>/dev/null | sed 's/^/more unprepared /'
fi
stat -c 'more kubelet-started %Y' /run/reckon-node/kubelet.loaded 2>/dev/null
for receipt in "$home"/generated/*; do
  if read -r line 2>/dev/null <"$receipt"; then fact generated "${receipt##*/} $line"; fi
done

# marks_in FILE... sets marks to those that the files were found to hold.
marks_in() {
  marks=
  for file; do
    for mark in $all_marks; do
      case $mark in "$file":*) marks="$marks ${mark#*:}" ;; esac
    done
  done
}

# last_words POD prints the end of the log of a static pod that is not running, or else what the kubelet last said of it.
last_words() {
  # shellcheck disable=SC2012 # The names are the kubelet's own.
  newest=$(ls -t /var/log/pods/kube-system_"$1"-*/"$1"/*.log 2>/dev/null | head -n 1)
  if [ -n "$newest" ] && [ -z "$(find "/etc/kubernetes/manifests/$1.yaml" -newer "$newest")" ]; then
    tail -n 200 "$newest" | cut -d ' ' -f 4- | grep -E '^([EF][0-9]{4} |Error|error|panic|\[ALERT\])' | tail -n 1
  else
    journalctl --quiet --unit kubelet.service --lines 200 --output cat | grep "^E.*$1" | tail -n 1
  fi | sed 's/^[EF][0-9]* [^]]*\] //' | cut -c 1-400
}

running=$(grep -xE 'kube-apiserver|kube-controller|kube-scheduler|haproxy' /proc/[0-9]*/comm 2>/dev/null)
set -- /etc/kubernetes/manifests/*.yaml
for line in $running; do set -- "$@" "${line%/*}/environ" "${line%/*}/cmdline"; done
all_marks=$(grep -aHoE -e 'reckon-stamp:[0-9.]*:[0-9a-f]*' -e 'image: [^ ]*/kube-apiserver:v[0-9.]*' -e '--etcd-servers=[][a-zA-Z0-9:/.,_-]*' "$@" 2>/dev/null | sed 's/:image: .*:v/:version=/')
# An IPv6 address has brackets.
set -f
for pod in kube-apiserver kube-controller-manager kube-scheduler haproxy; do
  found='' stamp=' reckon-stamp:'
  if [ -e "/etc/kubernetes/manifests/$pod.yaml" ]; then
    marks_in "/etc/kubernetes/manifests/$pod.yaml"
    fact manifest "$pod$marks"
    # An adopted control plane has no stamp to go by.
    case $pod$marks in haproxy* | *"$stamp"*) ;; *) stamp= ;; esac
  fi
  for line in $running; do
    case $pod in "${line#*:}"*) marks_in "${line%/*}/environ" "${line%/*}/cmdline" ;; *) continue ;; esac
    case $marks in "$stamp"*) found=yes && fact running "$pod$marks" && break ;; esac
  done
  if [ -z "$found" ] && [ -e "/etc/kubernetes/manifests/$pod.yaml" ]; then fact words "$pod $(set +f && last_words $pod)"; fi
done
set +f
