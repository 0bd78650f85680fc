# shellcheck shell=bash
# What the trials inside a root share.
set -euo pipefail
export LC_ALL=C.UTF-8

# usage: check WHAT COMMAND...
check() {
	if ! "${@:2}" >/tmp/check.log 2>&1; then
		cat /tmp/check.log
		echo "FAILED: $1"
		exit 1
	fi
	echo "ok: $1"
}

not() {
	! "$@"
}

# usage: says PATTERN COMMAND...    whatever its exit status
says() {
	local text
	text=$("${@:2}" 2>&1) || true
	echo "$text"
	grep -qE -- "$1" <<<"$text"
}

# usage: eventually COMMAND...
eventually() {
	local limit=$((SECONDS + 90))
	until "$@"; do
		((SECONDS < limit)) || return 1
		sleep 0.5
	done
}

as() {
	runuser --user "$1" -- "${@:2}"
}

add_users() {
	useradd --create-home --groups gpujob member
	useradd --create-home outsider
}

# Converts simulated frames in the user's home, and compares with the truth.
main_job() {
	as "$1" sh -ec 'cd; gpuctl jungfrau simulate -o sim --frames 8 --shape 64x256 --force
		gpuctl jungfrau convert sim/raw.npy --pedestal sim/pedestal.npy --gain sim/gain.npy --mask sim/mask.npy \
			--photon-energy 12.4 -o out.npy --force
		cmp out.npy sim/photons.npy'
}
