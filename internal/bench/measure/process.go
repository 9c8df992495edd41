package measure

import (
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

// Usage is what some processes use, summed.
type Usage struct {
	// CPU is user plus system time since they started, in steps of 10 ms.
	CPU time.Duration
	// Resident is their RSS in bytes, Anonymous the part that no file backs, and Peak the highest RSS of each.
	Resident, Anonymous, Peak int64
	// FromDisk is the bytes that they read and the page cache lacked.
	FromDisk int64
}

// Read returns the usage of running processes.
func Read(pids ...int) (Usage, error) {
	var usage Usage
	for _, pid := range pids {
		process, err := procfs.NewProc(pid)
		if err != nil {
			return usage, err
		}
		stat, err := process.Stat()
		if err != nil {
			return usage, err
		}
		status, err := process.NewStatus()
		if err != nil {
			return usage, err
		}
		io, err := process.IO()
		if err != nil {
			return usage, err
		}
		usage.FromDisk += int64(io.ReadBytes)
		usage.CPU += cpuTime(stat)
		usage.Resident += int64(status.VmRSS)
		usage.Anonymous += int64(status.RssAnon)
		usage.Peak += int64(status.VmHWM)
	}
	return usage, nil
}

// CompilerCPU returns the CPU time of a JVM's just-in-time compiler, and 0 for another program.
// It sees live threads only, so start the JVM with -XX:-UseDynamicNumberOfCompilerThreads.
func CompilerCPU(pid int) (total time.Duration, err error) {
	threads, err := procfs.AllThreads(pid)
	for _, thread := range threads {
		if stat, err := thread.Stat(); err == nil && strings.Contains(stat.Comm, " CompilerThre") { // Other threads may end meanwhile.
			total += cpuTime(stat)
		}
	}
	return total, err
}

func cpuTime(stat procfs.ProcStat) time.Duration {
	return time.Duration(stat.CPUTime() * float64(time.Second))
}
