# Shared by the scripts here and in .ci. They run from the top of the repository.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/shardmysql

has() { command -v "$1" >/dev/null; }

fail() {
	echo "$*" >&2
	exit 1
}

# The packages of both modules, which go.work joins. The slowest tests come first.
all_packages=(./integration/... ./...)

# conda_install NAME=VERSION installs a conda-forge package into the cache, once,
# and prints its prefix. It fails if there is no client to do it with.
conda_install() {
	local prefix=$cache/${1/=/-} client
	if [ ! -e "$prefix/.installed" ]; then
		client=$(command -v micromamba || command -v mamba || command -v conda) || return 1
		echo "installing $1 from conda-forge into $prefix" >&2
		rm -rf "$prefix"
		"$client" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$1" >&2 || return 1
		touch "$prefix/.installed"
	fi
	echo "$prefix"
}

mysql_package=mysql-server=8.4.2

# apt_install PACKAGE... installs those that are missing. It fails unless run as
# root on a system with apt.
apt_install() {
	has apt-get && [ "$(id -u)" = 0 ] || return 1
	local package missing=()
	for package; do
		dpkg-query --show --showformat '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
	done
	[ ${#missing[@]} -gt 0 ] || return 0
	echo "installing ${missing[*]} with apt" >&2
	apt-get update -qq >&2 &&
		DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${missing[@]}" >&2
}
