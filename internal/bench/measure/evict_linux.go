package measure

import (
	"errors"
	"os"
	"strings"
	"unsafe"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Evict takes the files under dir out of the page cache. Pages that the process has mapped go too, if we are root.
func Evict(dir string, pid int) error {
	unix.Sync()
	if err := pageOut(dir, pid); err != nil && !errors.Is(err, unix.EPERM) {
		return err
	}
	return eachFile(dir, func(path string) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		return errors.Join(unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED), file.Close())
	})
}

func pageOut(dir string, pid int) error {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return err
	}
	mappings, err := process.ProcMaps()
	if err != nil {
		return err
	}
	handle, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return err
	}
	defer unix.Close(handle)
	for _, m := range mappings {
		if !strings.HasPrefix(m.Pathname, dir) {
			continue
		}
		pages := unix.RemoteIovec{Base: m.StartAddr, Len: int(m.EndAddr - m.StartAddr)}
		if _, _, errno := unix.Syscall6(unix.SYS_PROCESS_MADVISE, uintptr(handle), uintptr(unsafe.Pointer(&pages)), 1, unix.MADV_PAGEOUT, 0, 0); errno != 0 {
			return os.NewSyscallError("process_madvise", errno)
		}
	}
	return nil
}
