# shellcheck shell=bash
# A kubelet kills what it finds in pod cgroups that it does not know, so each
# node gets a root of its own. All sit below the caller's, whose limits still apply.

HIERARCHIES=(cpu cpuacct cpuset memory devices freezer blkio pids systemd)

# cgroup_dirs prints the directory of $CGROUP/$1 in each hierarchy.
cgroup_dirs() {
	local hierarchy own
	for hierarchy in "${HIERARCHIES[@]}"; do
		own=$(awk -F: -v h="$hierarchy" '$2 ~ "(^|,|=)" h "(,|$)" {print $3}' /proc/self/cgroup)
		echo "/sys/fs/cgroup/$hierarchy$own/${CGROUP:?}/$1"
	done
}

make_cgroup() {
	local dir
	for dir in $(cgroup_dirs "$1"); do
		mkdir -p "$dir"
		if [[ -e $dir/cpuset.cpus ]]; then
			cat "$dir/../cpuset.cpus" >"$dir/cpuset.cpus"
			cat "$dir/../cpuset.mems" >"$dir/cpuset.mems"
		fi
	done
}

join_cgroup() {
	local dir
	for dir in $(cgroup_dirs "$1"); do echo "$BASHPID" >"$dir/cgroup.procs"; done
}

# remove_cgroup retries, since a cgroup is busy until its last process is gone.
remove_cgroup() {
	local dir deadline=$((SECONDS + 60))
	for dir in $(cgroup_dirs "$1"); do
		until [[ ! -d $dir ]] || find "$dir" -depth -type d -exec rmdir {} + 2>/dev/null; do
			if ((SECONDS > deadline)); then
				echo "cannot remove the cgroup $dir" >&2
				return 1
			fi
			sleep 0.1
		done
	done
}
