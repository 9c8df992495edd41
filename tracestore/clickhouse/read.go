package clickhouse

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/mqtrace/mqtrace/internal/trace"
	"github.com/mqtrace/mqtrace/tracestore"
)

// Rows that were written twice stay twice until ClickHouse merges them. Lookups drop the repeats here,
// which costs less than FINAL.

// Find implements tracestore.Store.
func (s *Store) Find(ctx context.Context, search tracestore.Search) ([]tracestore.Match, error) {
	var terms []string
	if search.Key != "" && !strings.Contains(search.Key, " ") {
		terms = append(terms, search.Key)
	}
	if !search.OffsetID.IsZero() {
		terms = append(terms, offsetIDMark+search.OffsetID.String())
	}
	if len(terms) == 0 {
		return nil, nil
	}
	return s.queryMatches(ctx, "$db.terms PREWHERE term IN {terms:Array(String)} WHERE "+unexpired, params{"terms": terms}, search.After, search.Limit)
}

// queryMatches returns up to limit matches after one. from is a table with time and message_id, and a WHERE.
func (s *Store) queryMatches(ctx context.Context, from string, values params, after tracestore.Match, limit int) ([]tracestore.Match, error) {
	var matches []tracestore.Match
	for left := 0; left == 0 && len(matches) < limit; {
		sql := "SELECT time, message_id FROM " + from +
			where(after != tracestore.Match{}, "time <= {time:Int64} AND (time, message_id) < ({time:Int64}, {id:String})") +
			" ORDER BY time DESC, message_id DESC LIMIT {limit:Int64}"
		left = 2 * min(limit, 1<<20) // room for repeats
		values["time"], values["id"], values["limit"] = int64(after.Time), after.MessageID, left
		var match tracestore.Match
		err := s.query(ctx, sql, values, func() error {
			if left--; match != after {
				matches, after = append(matches, match), match
			}
			return nil
		}, (*int64)(&match.Time), &match.MessageID)
		if err != nil {
			return nil, err
		}
	}
	return matches[:min(len(matches), limit)], nil
}

// Events implements tracestore.Store.
func (s *Store) Events(ctx context.Context, messageIDs []string) ([]tracestore.Event, error) {
	found, err := s.usableState(ctx)
	if err != nil {
		return nil, s.explain(err)
	}
	type identity struct {
		trace.Source
		id uint64
	}
	var events []tracestore.Event
	seen, days := map[identity]bool{}, found.calendar()
	for ids := range slices.Chunk(messageIDs, 1000) {
		keys, wanted := make([]int64, len(ids)), map[string]bool{}
		for i, id := range ids {
			keys[i], wanted[id] = messageKey(id), true
		}
		const sql = "SELECT cluster, broker, record FROM $db.events PREWHERE message IN {keys:Array(Int64)}"
		err := s.queryEvents(ctx, sql, params{"keys": keys}, func(e tracestore.Event) {
			key := identity{e.Source, e.ID()}
			if _, kept := days.eventDay(&e.Event); kept && wanted[trace.CanonicalID(e.MessageID)] && !seen[key] {
				events, seen[key] = append(events, e), true
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return events, nil
}

// queryEvents runs a query for cluster, broker and record.
func (s *Store) queryEvents(ctx context.Context, sql string, values params, each func(tracestore.Event)) error {
	var source trace.Source
	var record string
	var p parser
	return s.query(ctx, sql, values, func() error {
		e, err := parse(&p, record, eventsOf)
		if err == nil {
			each(tracestore.Event{Source: source, Event: *e})
		}
		return err
	}, &source.Cluster, &source.Broker, &record)
}

// Notices implements tracestore.Store. What another process appended may take a fifth of a second to show.
func (s *Store) Notices(ctx context.Context) ([]tracestore.Notice, error) {
	found, err := s.usableState(ctx)
	if err != nil {
		return nil, s.explain(err)
	}
	var broken []tracestore.Notice
	var checking errgroup.Group
	checking.Go(func() (err error) {
		broken, err = s.broken.get(func() ([]tracestore.Notice, error) { return s.brokenParts(ctx, found) })
		return err
	})
	notices, err := s.notices.get(func() (notices []tracestore.Notice, err error) {
		const sql = "SELECT cluster, broker, argMax(record, version) FROM $db.notices GROUP BY cluster, broker, slot"
		var source trace.Source
		var record string
		var p parser
		err = s.query(ctx, sql, nil, func() error {
			n, err := parse(&p, record, noticesOf)
			if err == nil {
				notices = append(notices, tracestore.Notice{Source: source, Notice: *n})
			}
			return err
		}, &source.Cluster, &source.Broker, &record)
		return notices, err
	})
	if err = cmp.Or(err, checking.Wait()); err != nil {
		return nil, err
	}
	days := found.calendar()
	return slices.DeleteFunc(slices.Concat(notices, broken), func(n tracestore.Notice) bool {
		_, kept := days.noticeDay(&n.Notice)
		return !kept
	}), nil
}
