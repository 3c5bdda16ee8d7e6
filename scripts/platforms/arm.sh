#!/usr/bin/env bash
# Unpacks Debian's Python for 64-bit ARM into the folder $1, and writes $1/python, which starts it under QEMU.
# Needs Debian's qemu-user-static. The machine's own package lists and architectures stay as they are.
set -euo pipefail
rm -rf "$1" && mkdir -p "$1" && cd "$1"

mkdir -p apt/lists/partial apt/archives/partial && touch apt/status
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
  -o Dir::State::lists="$PWD/apt/lists" -o Dir::State::status="$PWD/apt/status" -o Dir::Cache="$PWD/apt")
"${apt[@]}" update
"${apt[@]}" install -y --download-only --no-install-recommends python3.11 libstdc++6
for package in apt/archives/*.deb; do dpkg -x "$package" root; done
rm -r apt
python3 -m compileall -qq root/usr/lib/python3.11  # which would take minutes under emulation

# With -0, sys.executable is this script, so that tests can start Python again.
cat >python <<'END'
#!/usr/bin/env bash
here=$(cd "$(dirname "$0")" && pwd)
export PYTHONHOME=$here/root/usr PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$here/site
exec qemu-aarch64-static -cpu cortex-a72 -L "$here/root" -0 "$here/python" "$here/root/usr/bin/python3.11" "$@"
END
chmod +x python
