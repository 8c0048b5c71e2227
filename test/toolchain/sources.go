package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A go.work above the checkout must not change what a tool's module file pins.
var ownModule = []string{"GOWORK=off"}

// fromModule builds a program with the versions in tools/MODULE/go.mod.
func (t *toolchain) fromModule(program, module string, args ...string) source {
	return source{"tools/" + module + " (a first build can take minutes)", func(ctx context.Context) error {
		return replace(t.cache.Program(program), func(draft string) error {
			_, err := t.command(ctx, t.moduleDir(module), ownModule, "go", append([]string{"build", "-o", draft}, args...)...)
			return err
		})
	}}
}

// fromModuleFolders copies folders of a module that tools/PROJECT/go.mod requires.
func (t *toolchain) fromModuleFolders(project, module string, folders []string) source {
	return source{"the Go module " + module, func(ctx context.Context) error {
		out, err := t.command(ctx, t.moduleDir(project), ownModule, "go", "mod", "download", "-json", module)
		if err != nil {
			return err
		}
		var download struct{ Dir string }
		if err := json.Unmarshal([]byte(out), &download); err != nil {
			return err
		}
		return replace(t.cache.CRDs(project), func(draft string) error {
			for _, folder := range folders {
				if err := os.CopyFS(draft, os.DirFS(filepath.Join(download.Dir, folder))); err != nil {
					return fmt.Errorf("copying %s: %w", folder, err)
				}
			}
			return os.RemoveAll(t.cache.CRDs(project))
		})
	}}
}

func (t *toolchain) fromGoInstall(pkg, version string) source {
	return source{"go install (this can take minutes)", func(ctx context.Context) error {
		dir := t.cache.Path("go-install")
		if _, err := t.command(ctx, t.checkout, []string{"GOBIN=" + dir}, "go", "install", pkg+"@v"+version); err != nil {
			return err
		}
		return t.link(dir, filepath.Base(pkg))
	}}
}

func (t *toolchain) fromConda(programs []string, version string, packages ...string) source {
	return source{"conda-forge", func(ctx context.Context) error {
		conda, err := t.lookPath("micromamba", "mamba", "conda")
		if err != nil {
			return err
		}
		prefix := t.cache.Path("conda", packages[0]+"-"+version)
		if err := os.RemoveAll(prefix); err != nil {
			return err
		}
		args := []string{"create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}
		for _, name := range packages {
			args = append(args, name+"=="+version)
		}
		if _, err := t.command(ctx, t.checkout, nil, conda, args...); err != nil {
			return err
		}
		return t.link(filepath.Join(prefix, "bin"), programs...)
	}}
}

func (t *toolchain) fromPath(program string, otherNames ...string) source {
	return source{"PATH", func(context.Context) error {
		path, err := t.lookPath(append([]string{program}, otherNames...)...)
		if err != nil {
			return err
		}
		return symlink(path, t.cache.Program(program))
	}}
}

// lookPath passes over the cache's own folder, which the Makefile puts on PATH.
func (t *toolchain) lookPath(names ...string) (string, error) {
	own, _ := os.Stat(t.cache.Path("bin"))
	dirs := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool {
		info, err := os.Stat(dir)
		return err != nil || !filepath.IsAbs(dir) || os.SameFile(info, own)
	})
	for _, name := range names {
		for _, dir := range dirs {
			if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
				return path, nil
			}
		}
	}
	return "", fmt.Errorf("no %s on PATH", strings.Join(names, " or "))
}

// link points the cache at programs in dir.
func (t *toolchain) link(dir string, programs ...string) error {
	var failures []error
	for _, program := range programs {
		path := filepath.Join(dir, program)
		if _, err := exec.LookPath(path); err != nil {
			failures = append(failures, fmt.Errorf("%s has no program %s", dir, program))
			continue
		}
		failures = append(failures, symlink(path, t.cache.Program(program)))
	}
	return errors.Join(failures...)
}

func symlink(target, path string) error {
	return replace(path, func(draft string) error { return os.Symlink(target, draft) })
}

// replace has fill make a draft, and moves that to path only once it is whole.
func replace(path string, fill func(draft string) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(filepath.Dir(path), ".draft-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	draft := filepath.Join(scratch, filepath.Base(path))
	if err := fill(draft); err != nil {
		return err
	}
	return os.Rename(draft, path)
}

func allExist(paths []string) bool {
	return !slices.ContainsFunc(paths, func(path string) bool {
		_, err := os.Stat(path)
		return err != nil
	})
}
