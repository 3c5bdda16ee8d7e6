#!/usr/bin/env bash
# Sets up Windows' Python under Wine in the folder $1, and writes $1/python, which starts it.
# Needs micromamba, and Debian's wine, wine64 and binutils.
set -euo pipefail
rm -rf "$1" && mkdir -p "$1" && cd "$1"

micromamba create -qy -p "$PWD/py" --platform win-64 -c conda-forge python=3.11  # 3.12 crashes Wine 8
rm -rf py/lib  # a stray twin of Lib, which Wine would find first

# Packages written in Rust take random bytes from a library that Wine 8 lacks. This one forwards to an older.
printf 'LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng=advapi32.SystemFunction036\n' >random.def
as -o empty.o </dev/null
objcopy -O pe-x86-64 empty.o empty.obj
ld -m i386pep --shared -e 0 empty.obj random.def -o py/bcryptprimitives.dll

cat >python <<'END'
#!/usr/bin/env bash
set -o pipefail
here=$(cd "$(dirname "$0")" && pwd)
export WINEPREFIX=$here/wine WINEDEBUG=-all WINEPATH="Z:$here/py;Z:$here/py/Library/bin"
export WINEDLLOVERRIDES="ucrtbase=n,b;winedbg.exe=d;mscoree=d;mshtml=d" LC_ALL=C.UTF-8
export PYTHONPATH="Z:$PWD/src;Z:$here/site"
[ -d "$WINEPREFIX" ] || wine winecfg -v win10
wine "$here/py/python.exe" "$@" </dev/null 2>&1 | cat  # Python cannot start on a stream that is a file
END
chmod +x python
