package clickhouse

import (
	"fmt"
	"strings"
	"testing"
)

func TestWhatABrokenPartMayHaveHeld(t *testing.T) {
	const written = 20_010 * dayLength / 1000
	for part, want := range map[brokenPart]string{
		{table: "events", partition: "20000"}:                         "gap from 20000 to 20001",
		{table: "terms_local", partition: "20004"}:                    "gap from 0 to 20005",
		{table: "terms", partition: "20014"}:                          "gap from 0 to 20010",
		{table: "events", partition: "50000"}:                         "gap from 0 to 20010, finding",
		{table: "dead_letters", partition: "all"}:                     "gap from 0 to 20010, finding",
		{table: "events_local", partition: "20000", replicated: true}: "finding",
	} {
		part.written = written
		var got []string
		for _, n := range part.notices() {
			if n.Kind.IsGap() {
				got = append(got, fmt.Sprintf("gap from %d to %d", n.Time/dayLength, n.Until/dayLength))
			} else if n.Count > 0 {
				got = append(got, "finding")
			}
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%+v gives %q, want %q", part, got, want)
		}
	}
}
