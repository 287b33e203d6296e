# shellcheck shell=bash
# What the scripts that build and move images share. Source it from the repository's root.

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

find_engine() {
    local engine
    for engine in docker podman buildah; do
        if "$engine" info &>/dev/null; then
            echo "$engine"
            return
        fi
    done
    die "building images needs a running Docker, or podman or buildah"
}

ENGINE=${ENGINE:-$(find_engine)}
REGISTRY=${REGISTRY:-localhost}
TAG=${TAG:-$(sed -n 's/^appVersion: //p' deploy/charts/spokewire-hub/Chart.yaml)}
export ENGINE REGISTRY TAG

# image COMPONENT
image() { echo "${REGISTRY%/}/spokewire-$1:$TAG"; }

# save_image IMAGE ARCHIVE
save_image() {
    : >"$2"
    if [[ ${ENGINE##*/} == buildah ]]; then
        "$ENGINE" push --quiet "$1" "docker-archive:$2:$1"
    else
        "$ENGINE" save --output "$2" "$1"
    fi
}
