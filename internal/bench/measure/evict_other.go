//go:build !linux

package measure

import "errors"

// Evict works on Linux only, like the rest of the benchmark.
func Evict(string, int) error { return errors.ErrUnsupported }
