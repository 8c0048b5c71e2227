package policy

import "testing"

func TestVersionsCompareAsNodesReportThem(t *testing.T) {
	const below, notBelow, unknown = "below", "not below", "unknown"
	for _, row := range []struct{ reported, limit, want string }{
		{"6.1.112-124.190.amzn2023.x86_64", "6.12.40", below},
		{"6.1.112-124.190.amzn2023.x86_64", "6.1.9", notBelow},
		{"6.1.112-124.190.amzn2023.x86_64", "6.1.112", notBelow},
		{"6.1.112-124.190.amzn2023.x86_64", "6.1.112-124.191", below},
		{"6.1.112-124.190.amzn2023.x86_64", "6.1.112-124.190.amzn2023.aarch64", notBelow},
		{"5.15.0-1073-azure", "5.15.0", notBelow},
		{"5.15.0-1073-azure", "5.15.0-1075", below},
		{"5.15.0-1073-azure", "5.15.0-999-azure", notBelow},
		{"5.14.0-427.13.1.el9_4.x86_64", "5.14.0-427.100", below},
		{"5.15.167.4-microsoft-standard", "5.15.167.10", below},
		{"6.12.43+deb13-amd64", "6.12.40", notBelow},
		{"6.6.56+", "6.6.57", below},
		{"6.6.65-flatcar", "6.7", below},
		{"6.12.0-rc3", "6.12", below},
		{"6.12", "6.12.0", notBelow},
		{"v1.31.4-eks-aeac579", "v1.31.4", notBelow},
		{"v1.31.4-eks-aeac579", "1.31.10", below},
		{"v1.31.4-eks-1234567", "v1.31.4-eks-7654321", notBelow},
		{"v1.31.4-gke.1256000", "v1.31.4-gke.1372000", below},
		{"v1.31.4+k3s1", "v1.31.4+k3s2", below},
		{"v1.31.4+rke2r1", "v1.32", below},
		{"v1.32.0-rc.1", "v1.32.0", below},
		{"5.15.0-generic", "5.15.0-1075", unknown},
		{"5.15.0-1a2b3c", "5.15.0-1075", unknown},
		{"", "6.12", unknown},
		{"6", "6.12", unknown},
		{"kwok-v0.7.0", "6.12", unknown},
		{"6.99999999999.0", "7.0", unknown},
	} {
		got := unknown
		if isBelow, known := ParseVersion(row.reported).Below(ParseVersion(row.limit)); isBelow {
			got = below
		} else if known {
			got = notBelow
		}
		if got != row.want {
			t.Errorf("%q against %q is %s, want %s", row.reported, row.limit, got, row.want)
		}
	}
}
