#!/bin/sh
# Runs a command under mpiexec on two hosts that have only TCP between them, and prints how many bytes each sent.
# The hosts are network namespaces joined by a virtual cable. Run this inside `unshare --map-root-user --net --mount`,
# so that it needs no privileges and touches no real network.
set -e
if [ "$1" = -x ]; then  # mpiexec calls this script in place of ssh
    host=$2
    shift 2
    exec ip netns exec "$host" unshare --uts --ipc sh -c "hostname $host; $*"
fi

mount -t tmpfs none /run
for host in 10.9.0.1 10.9.0.2; do ip netns add $host; done
ip link add name cable netns 10.9.0.1 type veth peer name cable netns 10.9.0.2
for host in 10.9.0.1 10.9.0.2; do
    ip -n $host address add $host/24 dev cable
    ip -n $host link set cable up
    ip -n $host link set lo up
done
for host in 10.9.0.1 10.9.0.2; do
    until ip -n $host link show cable | grep -q 'state UP'; do sleep 0.1; done
done

export MPIR_CVAR_NOLOCAL=1 UCX_TLS=tcp,self FI_PROVIDER=tcp
ip netns exec 10.9.0.1 mpiexec -launcher ssh -launcher-exec "$0" -iface cable -hosts 10.9.0.1,10.9.0.2 -n 2 "$@"
for host in 10.9.0.1 10.9.0.2; do echo "sent $(ip netns exec $host cat /sys/class/net/cable/statistics/tx_bytes)"; done
