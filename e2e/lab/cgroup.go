package lab

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"
)

const cgroupRoot = "/sys/fs/cgroup"

// confine makes the host's cgroups and moves p into them. They are recorded
// first, since where they lie depends on who asked for the boot.
func (h *Host) confine(p process) error {
	parents, err := cgroupParents()
	if err != nil {
		return err
	}
	var groups []string
	for _, parent := range parents {
		groups = append(groups, filepath.Join(parent, h.id()))
	}
	if err := renameio.WriteFile(h.path("cgroups"), []byte(strings.Join(groups, "\n")+"\n"), 0o600); err != nil {
		return err
	}
	for _, group := range groups {
		if err := makeCgroup(group); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(group, "cgroup.procs"), []byte(strconv.Itoa(int(p))), 0); err != nil {
			return err
		}
	}
	return nil
}

// cgroupParents returns where a host's cgroup goes in each hierarchy.
func cgroupParents() ([]string, error) {
	// On v2 a group that holds processes, as ours does, cannot hand controllers
	// down. Only the root is exempt.
	if exists(filepath.Join(cgroupRoot, "cgroup.controllers")) {
		return []string{cgroupRoot}, nil
	}

	// On v1 a host goes below our own groups, so that our limits bind it too.
	memberships, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	var parents []string
	for line := range strings.Lines(string(memberships)) {
		_, line, _ = strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(line, ":")
		if controllers == "" {
			controllers = "unified"
		}
		hierarchy := filepath.Join(cgroupRoot, strings.TrimPrefix(controllers, "name="))
		switch own := filepath.Join(hierarchy, group); {
		case exists(own):
			parents = append(parents, own)
		case exists(hierarchy): // a container has its own group mounted as the root
			parents = append(parents, hierarchy)
		}
	}
	return parents, nil
}

func makeCgroup(group string) error {
	if err := os.MkdirAll(group, 0o755); err != nil {
		return err
	}
	// A new v1 cpuset has no processors and no memory, and so admits no process.
	if !exists(filepath.Join(group, "cpuset.cpu_exclusive")) {
		return nil
	}
	for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
		inherited, err := os.ReadFile(filepath.Join(filepath.Dir(group), name))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(group, name), inherited, 0); err != nil {
			return err
		}
	}
	return nil
}

// removeCgroups fails for as long as a process of the host is left.
func (h *Host) removeCgroups() error {
	groups, err := os.ReadFile(h.path("cgroups"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	for group := range strings.Lines(string(groups)) {
		if err := removeCgroup(strings.TrimSpace(group)); err != nil {
			return err
		}
	}
	return removeIfExists(h.path("cgroups"))
}

// removeCgroup removes folders only: a cgroup's files cannot be unlinked.
func removeCgroup(group string) error {
	entries, err := os.ReadDir(group)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// runc freezes a container for a moment to update it, and on v1 a frozen process outlasts SIGKILL.
	if state := filepath.Join(group, "freezer.state"); exists(state) {
		_ = os.WriteFile(state, []byte("THAWED"), 0) // if it mattered, the removal fails
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		if err := removeCgroup(filepath.Join(group, entry.Name())); err != nil {
			return err
		}
	}
	return removeIfExists(group)
}
