#!/bin/sh
# usage: dist.sh FOLDER OS/ARCH...
# Writes a binary for each platform, a deb and an rpm for each that is Linux, and their checksums.
set -eu
umask 022
cd "$(dirname "$0")/.."

if [ $# -lt 2 ] || [ -z "$1" ]; then
	echo "Name a folder and a platform, as in: make dist DIST=dist PLATFORMS=linux/amd64" >&2
	exit 2
fi
dist=$1
shift
for platform; do
	case $platform in
	linux/amd64 | linux/arm64 | darwin/amd64 | darwin/arm64) ;;
	*) echo "\"$platform\" is not a platform of reckon's; choose among linux/amd64, linux/arm64, darwin/amd64 and darwin/arm64" >&2 && exit 2 ;;
	esac
done

repository=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM
mkdir -p "$work/out" "$dist"

# Files bear the commit's time, so that one commit always gives the same bytes. In an archive, every file has that time.
if [ -z "${SOURCE_DATE_EPOCH:-}" ]; then
	SOURCE_DATE_EPOCH=$({ [ -e .git ] && git log -1 --format=%ct; } || date -r go.mod +%s)
fi
export SOURCE_DATE_EPOCH

# The binary for this machine tells the version, and writes the man pages and completions for all.
echo "Building for this machine"
GOOS='' GOARCH='' deploy/build.sh "$work/reckon"
read -r _ VERSION _ here <<END
$("$work/reckon" version)
END
here=${here%)}
PACKAGE_VERSION=$(deploy/package/version.sh "$VERSION" "$SOURCE_DATE_EPOCH")
export VERSION PACKAGE_VERSION

cp -R deploy/package "$work"
cp LICENSE "$work/package"
deploy/lay-out.sh "$work/reckon" "$work/package" /usr
gzip -9n "$work"/package/usr/share/man/man1/*

for platform; do
	os=${platform%/*} arch=${platform#*/}
	binary=$work/out/reckon_${PACKAGE_VERSION}_${os}_$arch
	if [ "$platform" = "$here" ]; then
		cp "$work/reckon" "$binary"
	else
		echo "Building for $platform"
		GOOS=$os GOARCH=$arch deploy/build.sh "$binary"
	fi
	[ "$os" = linux ] || continue
	echo "Packing for $platform"
	cp "$binary" "$work/package/usr/bin/reckon"
	for format in deb rpm; do
		(cd "$work/package" && PACKAGE_ARCH=$arch "$repository/bin/nfpm" package --packager $format --target ../out >/dev/null)
	done
done

sha256=sha256sum
command -v $sha256 >/dev/null || sha256='shasum -a 256'
(cd "$work/out" && $sha256 reckon* >SHA256SUMS)

# What an earlier run wrote goes, lest it be published with this one.
if [ -e "$dist/SHA256SUMS" ]; then
	while read -r _ name; do
		case $name in reckon[-_]*) rm -f "$dist/$name" ;; esac
	done <"$dist/SHA256SUMS"
fi
mv "$work"/out/* "$dist"
echo "Wrote reckon $VERSION to $dist:"
sed 's/^[0-9a-f]*//' "$dist/SHA256SUMS"
