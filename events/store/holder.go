package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/gofrs/flock"
)

// Role says why a process holds a state folder.
type Role string

// The roles.
const (
	// RoleDaemon holds the folder until it is stopped.
	RoleDaemon Role = "daemon"
	// RoleActor is a command that runs the loop itself for a while.
	RoleActor Role = "actor"
	// RoleVisitor is a command that opens the folder for a moment.
	RoleVisitor Role = "visitor"
)

const (
	lockFile   = "lock"
	holderFile = "holder"
)

// holder says who holds a state folder.
type holder struct {
	PID  int    `json:"pid"`
	Role Role   `json:"role"`
	URL  string `json:"url,omitempty"`
	// Pin is the SHA-256 of the certificate at URL, if there is one.
	Pin string `json:"pin,omitempty"`
	// Outside says that it keeps its logs in an outside NATS.
	Outside bool `json:"outside,omitempty"`
}

// hold is this process's possession of a state folder.
//
// It takes two locks. One decides who holds the folder. The other, on the
// holder file, is taken once that file is written, and vouches for it: the
// kernel drops it when the process dies, and others can test it without
// getting in the way of a process that is taking the first.
type hold struct {
	folder     folder
	role       Role
	lock       *flock.Flock
	holderLock *flock.Flock
}

// take locks the folder. It waits for a visitor, and for nobody else.
func (f folder) take(ctx context.Context, role Role) (*hold, error) {
	h := &hold{folder: f, role: role, lock: flock.New(f.path(lockFile)), holderLock: flock.New(f.path(holderFile))}
	err := await(ctx, func() (bool, error) {
		if locked, err := h.lock.TryLock(); locked || err != nil {
			return locked, err
		}
		other, err := f.holder()
		if other.stays() {
			return false, &HeldError{Dir: string(f), PID: other.PID, Role: other.Role}
		}
		return false, err
	})
	if err != nil && errors.Is(err, ctx.Err()) {
		return nil, fmt.Errorf("waiting for another reckon command to leave %s: %w", f, err)
	}
	if err != nil {
		return nil, err
	}
	if err = h.announce(holder{}); err == nil {
		err = await(ctx, h.holderLock.TryLock)
	}
	if err != nil {
		return nil, errors.Join(err, h.release())
	}
	return h, nil
}

// announce writes the holder file: in place and always at one size, so that a
// store can still be opened on a full disk.
func (h *hold) announce(self holder) error {
	self.PID, self.Role = os.Getpid(), h.role
	record, err := json.Marshal(self)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(h.folder.path(holderFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	size, err := fmt.Fprintf(file, "%-255s\n", record)
	if err == nil {
		err = file.Truncate(int64(size))
	}
	return errors.Join(err, file.Close())
}

func (h *hold) release() error {
	return errors.Join(h.holderLock.Unlock(), h.lock.Unlock())
}

// holder returns the living holder of the folder, or the zero value if none is known.
func (f folder) holder() (holder, error) {
	probe := flock.New(f.path(holderFile), flock.SetFlag(os.O_RDONLY))
	stale, err := probe.TryRLock()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return holder{}, nil
	case err != nil:
		return holder{}, err
	case stale:
		return holder{}, probe.Unlock()
	}
	record, err := os.ReadFile(f.path(holderFile))
	if err != nil {
		return holder{}, err
	}
	var found holder
	if json.Unmarshal(record, &found) != nil {
		return holder{}, nil // It is being written just now.
	}
	return found, nil
}

func (h holder) stays() bool { return h.Role == RoleDaemon || h.Role == RoleActor }
