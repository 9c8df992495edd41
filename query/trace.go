package query

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mqtrace/mqtrace/internal/trace"
	"github.com/mqtrace/mqtrace/query/api"
	"github.com/mqtrace/mqtrace/tracestore"
)

// Trace returns the paths of the messages that a text names, newest first.
func (s Service) Trace(ctx context.Context, q api.TraceQuery) (*api.Trace, error) {
	lookups, err := readText(q.Text)
	if err != nil {
		return nil, err
	}
	at, err := parseCursor(q.Cursor, trace.At(time.Now()))
	if err != nil {
		return nil, err
	}
	return answer(ctx, s, func(ctx context.Context, r reader) (document *api.Trace, err error) {
		for _, l := range lookups {
			if document, err = r.lookUp(ctx, l, at); err != nil {
				return nil, err
			} else if len(document.Messages) > 0 {
				break
			}
		}
		document.Coverage = r.brokers.Coverage(r.now, len(document.Messages) == 0)
		if q.Details {
			err = r.addDetails(ctx, document.Messages)
		}
		document.Live = r.live.Report()
		return document, err
	})
}

// lookUp finds messages by their ids, which head the first page, and by key or offset id.
func (r reader) lookUp(ctx context.Context, l lookup, at cursor) (*api.Trace, error) {
	document := &api.Trace{Messages: []api.Message{}}
	var byID [][]api.Message
	var searching errgroup.Group
	if l.search.Key != "" || !l.search.OffsetID.IsZero() {
		searching.Go(func() (err error) {
			document.Messages, document.Next, err = r.page(ctx, l.list(r.store), at)
			return err
		})
	}
	var err error
	if at.isFirstPage() {
		byID, err = r.pathsOf(ctx, l.ids)
	}
	if err = cmp.Or(err, searching.Wait()); err != nil {
		return nil, err
	}
	document.Messages = slices.Insert(document.Messages, 0, slices.Concat(byID...)...)
	if !at.isFirstPage() {
		return document, nil
	}
	untraced, err := r.untraced(ctx, l, document.Messages)
	if len(untraced) > 0 {
		document.Messages = append(untraced, document.Messages...)
		slices.SortStableFunc(document.Messages, func(a, b api.Message) int { return b.SentAt().Compare(a.SentAt()) })
	}
	return document, err
}

func (r reader) pathsOf(ctx context.Context, ids []string) ([][]api.Message, error) {
	events, err := r.events(ctx, ids)
	if err != nil {
		return nil, err
	}
	return r.paths(ctx, ids, events)
}

// untraced returns the messages that only the brokers can find, beside those that are known.
func (r reader) untraced(ctx context.Context, l lookup, known []api.Message) ([]api.Message, error) {
	isKnown := func(id string) bool {
		return slices.ContainsFunc(known, func(m api.Message) bool { return trace.CanonicalID(m.ID) == trace.CanonicalID(id) })
	}
	copies := byMessage(r.live.Find(ctx, slices.DeleteFunc(slices.Clone(l.texts), isKnown)...))
	events, err := r.events(ctx, slices.Collect(maps.Keys(copies)))
	if err != nil {
		return nil, err
	}
	for id := range copies {
		if isKnown(id) || slices.ContainsFunc(events[id], func(e tracestore.Event) bool { return l.search.Matches(&e.Event) }) {
			delete(copies, id) // The store's list has it.
		} else {
			copies[id] = append(copies[id], events[id]...)
		}
	}
	paths, err := r.paths(ctx, slices.Sorted(maps.Keys(copies)), copies)
	return slices.Concat(paths...), err
}

func (l lookup) list(store tracestore.Store) list {
	return list{
		matches: func(ctx context.Context, after tracestore.Match, limit int) (matches []tracestore.Match, resume tracestore.Match, err error) {
			search := l.search
			search.After, search.Limit = after, limit
			if matches, err = store.Find(ctx, search); len(matches) == limit {
				resume = matches[limit-1]
			}
			return matches, resume, err
		},
		selects: func(e *tracestore.Event) bool { return l.search.Matches(&e.Event) },
		size:    messagesPerPage,
		wants:   func(m *api.Message) bool { return !slices.Contains(l.ids, trace.CanonicalID(m.ID)) },
	}
}
