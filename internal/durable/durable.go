// Package durable changes folders so that a power cut cannot undo it.
package durable

import (
	"errors"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// MakeFolder creates dir and any parent that is missing.
func MakeFolder(files vfs.FS, dir string) error {
	parent := files.PathDir(dir)
	if _, err := files.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return nil // What else is wrong with it shows when it is used.
	}
	if err := errors.Join(MakeFolder(files, parent), files.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	return SyncFolder(files, parent)
}

// SyncFolder puts the names in dir on disk.
func SyncFolder(files vfs.FS, dir string) error {
	folder, err := files.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
