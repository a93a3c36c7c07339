# shellcheck shell=bash
# A bare Debian system in a folder, with no compiler, Python or sudo, and one user without privileges. It needs root.
# $tree is the folder. Its mounts exist only for the command that runs in it, so it can simply be deleted.
tree=${tree:?}

# make_tree [PACKAGE...]
make_tree() {
  local suite file
  ((EUID == 0)) || fail "a bare tree takes root"
  have debootstrap || fail "a bare tree takes debootstrap: scripts/setup all"
  # This system's release if it is Debian, so that a .deb from here fits.
  suite=$(awk -F= '{ field[$1] = $2 } END { print field["ID"] == "debian" ? field["VERSION_CODENAME"] : "stable" }' \
    /etc/os-release)
  local base=$RECFOURIER_CACHE/debian-$suite.tar
  mkdir -p "$tree" "$RECFOURIER_CACHE"
  if [[ -f $base ]]; then
    tar -xf "$base" -C "$tree"
  else
    step "debootstrap $suite"
    unshare --mount debootstrap --variant=minbase --include=ca-certificates,ccache "$suite" "$tree" >/dev/null
    tar -cf "$base.$$" -C "$tree" --exclude '*.deb' . && mv "$base.$$" "$base"
  fi
  chmod 755 "$tree"
  # The tree reaches the network as this system does.
  for file in /etc/resolv.conf /etc/hosts /etc/ssl/certs/ca-certificates.crt; do
    [[ ! -f $file ]] || cp --remove-destination "$file" "$tree$file"
  done
  chroot "$tree" useradd --create-home --uid 4242 user
  if (($#)); then apt_in_tree "$@"; fi
}

# in_tree root|user COMMAND... starts in the user's home. The user's ccache outlives the tree.
in_tree() {
  local who=$1 kept=$RECFOURIER_CACHE/tree-ccache name variables=()
  shift
  for name in http_proxy https_proxy no_proxy CUDAARCHS RECFOURIER_JOBS; do
    [[ -z ${!name:-} ]] || variables+=("$name=${!name}")
  done
  for name in SSL_CERT_FILE PIP_CERT CONDA_SSL_VERIFY; do variables+=("$name=/etc/ssl/certs/ca-certificates.crt"); done
  install -d -o 4242 "$kept" "$tree/var/cache/ccache"
  # shellcheck disable=SC2016
  unshare --mount sh -ec '
    for folder in dev proc sys; do mount --rbind "/$folder" "$1/$folder"; done
    mount --bind "$2" "$1/var/cache/ccache"
    shift 2
    exec "$@"' sh "$tree" "$kept" \
    chroot --userspec="$who:$who" "$tree" /usr/bin/env -i -C /home/user HOME=/home/user LANG=C.UTF-8 \
    PATH=/home/user/.local/bin:/usr/sbin:/usr/bin CCACHE_DIR=/var/cache/ccache "${variables[@]}" "$@"
}

apt_in_tree() {
  in_tree root apt-get update -qq
  in_tree root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# give_to_user FILE FOLDER copies it into that folder of the user's home.
give_to_user() {
  in_tree user mkdir -p "$2"
  install -o 4242 -g 4242 "$1" "$tree/home/user/$2"
}

# The files that git tracks or would track, as ~/recfourier.
give_checkout_to_user() {
  in_tree user mkdir -p recfourier
  git ls-files -z --cached --others --exclude-standard | tar --null --ignore-failed-read -cf - -T - |
    in_tree user tar -xf - -C recfourier
}
