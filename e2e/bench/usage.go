package main

import (
	"fmt"
	"time"

	"github.com/prometheus/procfs"
)

// usage is what a process has taken so far.
type usage struct {
	cpu time.Duration
	// resident is its memory now, and peak the most that it ever was, both in MiB.
	resident, peak float64
}

func usageOf(pid int) (usage, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return usage{}, err
	}
	stat, err := process.Stat()
	if err != nil {
		return usage{}, err
	}
	status, err := process.NewStatus()
	if err != nil {
		return usage{}, err
	}
	if status.VmHWM == 0 {
		return usage{}, fmt.Errorf("process %d has ended", pid)
	}
	const mebibyte = 1 << 20
	return usage{time.Duration(stat.CPUTime() * float64(time.Second)), float64(status.VmRSS) / mebibyte, float64(status.VmHWM) / mebibyte}, nil
}
