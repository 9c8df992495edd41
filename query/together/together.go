// Package together does the parts of one answer at the same time.
package together

import "sync"

// Each visits all items at once. The last is the caller's, so a lone one wakes no other thread.
func Each[T any](items []T, visit func(T)) {
	var visiting sync.WaitGroup
	for i, item := range items {
		if i < len(items)-1 {
			visiting.Go(func() { visit(item) })
		} else {
			visit(item)
		}
	}
	visiting.Wait()
}
