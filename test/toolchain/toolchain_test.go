package main

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebbtide-dev/ebbtide/test/toolchain/cache"
)

// isolated returns a toolchain in an empty checkout, whose only outside world is releases.
func isolated(t *testing.T, releases http.HandlerFunc) *toolchain {
	t.Helper()
	server := httptest.NewServer(releases)
	t.Cleanup(server.Close)
	t.Setenv("PATH", t.TempDir())
	t.Setenv("K8S_VERSION", "1.30.1")
	t.Setenv("K8S_BIN_DIR", "")
	checkout := t.TempDir()
	return &toolchain{checkout: checkout, cache: cache.In(checkout), progress: io.Discard, releases: server.URL, system: "linux", arch: "arm64"}
}

func script(says string) string { return "#!/bin/sh\necho " + says + "\n" }

// release serves programs that print their own address.
func release(w http.ResponseWriter, r *http.Request) {
	if program, ok := strings.CutSuffix(r.URL.Path, ".sha256"); ok {
		fmt.Fprintf(w, "%x\n", sha256.Sum256([]byte(script(program))))
		return
	}
	fmt.Fprint(w, script(r.URL.Path))
}

func write(t *testing.T, file, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(file, []byte(content), 0o755); err != nil {
		t.Fatal(err)
	}
}

// getAndRun gets a tool, and checks what one of its programs then prints.
func getAndRun(t *testing.T, tools *toolchain, tool, program, want string) {
	t.Helper()
	if err := tools.get(t.Context(), tool); err != nil {
		t.Fatal(err)
	}
	out, err := exec.Command(tools.cache.Program(program)).CombinedOutput()
	if got := strings.TrimSpace(string(out)); err != nil || got != want {
		t.Errorf("%s printed %q (%v), want %q", program, got, err, want)
	}
}

func nameFolder(t *testing.T, version string, programs ...string) {
	t.Helper()
	dir := t.TempDir()
	for _, program := range programs {
		write(t, filepath.Join(dir, program), script("Kubernetes v"+version))
	}
	t.Setenv("K8S_BIN_DIR", dir)
}

func TestKubernetesVersionsAreDownloadedOnceAndKeptSideBySide(t *testing.T) {
	tools := isolated(t, release)
	for range 2 {
		for _, version := range []string{"1.29.4", "1.30.1"} {
			t.Setenv("K8S_VERSION", version)
			for _, program := range cache.KubernetesPrograms {
				getAndRun(t, tools, "kubernetes", program, "/v"+version+"/bin/linux/arm64/"+program)
			}
		}
		tools.system = "offline"
	}
}

func TestKubernetesComesFromTheFirstSourceThatWorks(t *testing.T) {
	tools := isolated(t, release)
	micromamba := filepath.Join(os.Getenv("PATH"), "micromamba")
	write(t, micromamba, "#!/bin/sh\nexit 1\n")
	getAndRun(t, tools, "kubernetes", "kubectl", "/v1.30.1/bin/linux/arm64/kubectl")

	t.Setenv("K8S_VERSION", "1.29.4")
	write(t, micromamba, `#!/bin/sh
PATH=/usr/bin:/bin
while [ "$1" != --prefix ]; do shift; done
bin=$2/bin
shift 2
mkdir -p "$bin"
for program in kube-apiserver kube-controller-manager kube-scheduler kubectl; do
	printf '#!/bin/sh\necho %s\n' "$*" > "$bin/$program"
	chmod +x "$bin/$program"
done
`)
	getAndRun(t, tools, "kubernetes", "kubectl", "--override-channels --channel conda-forge kubernetes-server==1.29.4 kubernetes-client==1.29.4")

	nameFolder(t, "1.29.4", cache.KubernetesPrograms...)
	getAndRun(t, tools, "kubernetes", "kubectl", "Kubernetes v1.29.4")
}

func TestAFailureIsExplainedAndLeavesNoAPIServer(t *testing.T) {
	tampered := func(w http.ResponseWriter, r *http.Request) {
		release(w, r)
		if path.Base(r.URL.Path) == "kube-apiserver" {
			fmt.Fprint(w, "# more")
		}
	}
	tests := []struct {
		name     string
		releases http.HandlerFunc
		arrange  func(*testing.T, *toolchain)
		want     []string
	}{
		{"a bad checksum", tampered, nil, []string{"kube-apiserver has the checksum", "discarded"}},
		{"no such release", http.NotFound, nil, []string{"kubernetes is missing", "no micromamba", "404", "K8S_BIN_DIR"}},
		{"macOS", release, func(_ *testing.T, tools *toolchain) { tools.system = "darwin" }, []string{"no server programs for darwin"}},
		{"half a version", release, func(t *testing.T, _ *toolchain) { t.Setenv("K8S_VERSION", "1.30") }, []string{"give a whole version"}},
		{"a folder that lacks programs", release, func(t *testing.T, _ *toolchain) { nameFolder(t, "1.30.1", "kubectl") },
			[]string{"has no program kube-apiserver", "has no program kube-scheduler"}},
		{"a folder of another version", release, func(t *testing.T, _ *toolchain) { nameFolder(t, "1.31.0", cache.KubernetesPrograms...) },
			[]string{"set K8S_VERSION=1.31.0"}},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			tools := isolated(t, test.releases)
			if test.arrange != nil {
				test.arrange(t, tools)
			}
			err := tools.get(t.Context(), "kubernetes")
			for _, want := range test.want {
				if err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("got %v, want %q in it", err, want)
				}
			}
			if _, err := os.Stat(tools.cache.Program("kube-apiserver")); err == nil {
				t.Error("kube-apiserver is in the cache")
			}
		})
	}
}

func TestAGoToolIsRebuiltWhenItsModuleFileChanges(t *testing.T) {
	withGo := os.Getenv("PATH")
	tools := isolated(t, http.NotFound)
	t.Setenv("PATH", withGo)
	const module = "module sigs.k8s.io/kwok\n\ngo 1.26\n"
	program := func(says string) {
		write(t, filepath.Join(tools.moduleDir("kwok"), "cmd", "kwok", "main.go"), fmt.Sprintf("package main\nfunc main() { println(%q) }\n", says))
	}

	write(t, filepath.Join(tools.moduleDir("kwok"), "go.mod"), module)
	program("first")
	getAndRun(t, tools, "kwok", "kwok", "first")
	program("second")
	getAndRun(t, tools, "kwok", "kwok", "first")
	write(t, filepath.Join(tools.moduleDir("kwok"), "go.mod"), module+"// changed\n")
	getAndRun(t, tools, "kwok", "kwok", "second")
}

func TestAlertmanagerIsFoundUnderDebiansNameAndNeverLinkedToItself(t *testing.T) {
	tools := isolated(t, http.NotFound)
	write(t, filepath.Join(os.Getenv("PATH"), "prometheus-alertmanager"), script("installed"))
	t.Setenv("PATH", tools.cache.Path("bin")+string(os.PathListSeparator)+os.Getenv("PATH"))
	getAndRun(t, tools, "alertmanager", "alertmanager", "installed")
	write(t, filepath.Join(tools.moduleDir("alertmanager"), "go.mod"), "// changed\n")
	getAndRun(t, tools, "alertmanager", "alertmanager", "installed")
}
