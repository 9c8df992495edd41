// Package measure holds what the benchmark's parts share: their settings, readings of a process, and the printed table.
package measure

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/mqtrace/mqtrace/internal/services"
)

// Setup is what a part of the benchmark is given.
type Setup struct {
	Binary services.Binary
	// Dir is the part's own folder, deleted afterwards.
	Dir string
	Out io.Writer
	// Rows names the rows to run; none means all.
	Rows []string
	// Time is how long a row applies load, and Warmup the longest that a JVM is warmed before that.
	Time, Warmup time.Duration
	// Messages is the size of the pipeline's backlog, Events that of the history it looks paths up in,
	// and Searched the messages that it searches.
	Messages, Events, Searched int64
}

// Wants reports whether any of these rows is to run.
func (s Setup) Wants(rows ...string) bool {
	return len(s.Rows) == 0 || slices.ContainsFunc(rows, func(row string) bool { return slices.Contains(s.Rows, row) })
}

// InFreshDir calls run with a new folder, and deletes it afterwards so that the disk stays small.
func (s Setup) InFreshDir(run func(dir string) error) error {
	dir, err := os.MkdirTemp(s.Dir, "")
	if err != nil {
		return err
	}
	return errors.Join(run(dir), os.RemoveAll(dir))
}

// BuildOTel builds the program that gives spans to the peers, which lives in a module of its own.
func (s Setup) BuildOTel(ctx context.Context) (program string, err error) {
	program = filepath.Join(s.Dir, "otel")
	_, err = services.Finish(ctx, "go", "build", "-C", "internal/bench/pipeline/otel", "-buildvcs=false", "-o", program)
	return program, err
}
