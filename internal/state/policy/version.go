package policy

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Version is the version of a kernel or a kubelet.
//
// Semantic versioning would put 5.15.0-1073 before 5.15.0, and compare builds as text. But a vendor's build comes
// after the upstream release, and a security patch often raises only the build's number.
type Version struct {
	Text string
	// upstream is 6.1.112 of 6.1.112-124.190.amzn2023, and build is 124.190. Either is empty if it cannot be read.
	upstream, build versionNumbers
	// preRelease is set for an alpha, a beta or a release candidate.
	preRelease bool
}

// versionNumbers is an array, so that Versions can be compared with == and shared between nodes.
type versionNumbers struct {
	values [4]int32
	count  int8
}

var versionPattern = regexp.MustCompile(`^v?(?P<upstream>\d+(?:\.\d+){1,3})` +
	`(?:-(?P<preRelease>alpha|beta|rc)|(?:-|-gke\.|\+k3s|\+rke2r)(?P<build>\d+(?:\.\d+){0,3})(?:$|\W|_)|$|[-+_~.])`)

// ParseVersion reads a version as nodes report it. What follows its numbers, such as a flavour or a commit, is ignored.
func ParseVersion(text string) Version {
	version := Version{Text: text}
	if match := versionPattern.FindStringSubmatch(text); match != nil {
		version.upstream = parseVersionNumbers(match[versionPattern.SubexpIndex("upstream")])
		version.build = parseVersionNumbers(match[versionPattern.SubexpIndex("build")])
		version.preRelease = match[versionPattern.SubexpIndex("preRelease")] != ""
	}
	return version
}

func parseVersionNumbers(dotted string) (numbers versionNumbers) {
	for part := range strings.SplitSeq(dotted, ".") {
		value, err := strconv.ParseInt(part, 10, 32)
		if err != nil {
			return versionNumbers{}
		}
		numbers.values[numbers.count] = int32(value)
		numbers.count++
	}
	return numbers
}

// Readable reports whether the text begins with a version.
func (v Version) Readable() bool { return v.upstream.count > 0 }

// Below reports whether v is older than the limit. That is not known if v cannot be read, or if it comes down to a
// build number and v has none. A number that is left out counts as 0.
func (v Version) Below(limit Version) (below, known bool) {
	if !v.Readable() {
		return false, false
	}
	if order := slices.Compare(v.upstream.values[:], limit.upstream.values[:]); order != 0 {
		return order < 0, true
	}
	switch {
	case v.preRelease:
		return !limit.preRelease, true
	case limit.build.count == 0:
		return false, true
	case v.build.count == 0:
		return false, false
	}
	return slices.Compare(v.build.values[:], limit.build.values[:]) < 0, true
}
