package clickhouse

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/mqtrace/mqtrace/internal/trace"
	"github.com/mqtrace/mqtrace/tracestore"
)

// clockSlack is how far a broker's clock may be ahead of ClickHouse's.
const clockSlack = time.Minute

// brokenParts returns a gap for each partition of which ClickHouse has set a part aside. It answers without those rows, and with no error.
func (s *Store) brokenParts(ctx context.Context, found state) (notices []tracestore.Notice, err error) {
	parts, grant := "system.detached_parts", "SELECT ON system.detached_parts"
	if found.Cluster != "" {
		parts, grant = "cluster({cluster:String}, "+parts+")", grant+", REMOTE ON *.*"
	}
	sql := "SELECT table, ifNull(partition_id, '') AS partition, any(name), toInt64(max(modification_time)) FROM " + parts +
		" WHERE database = {database:String} AND startsWith(reason, 'broken') GROUP BY table, partition"
	var table, partition, part string
	var written int64
	err = s.query(ctx, sql, params{"cluster": found.Cluster, "database": s.wanted.Database}, func() error {
		gap := trace.Notice{
			Kind: trace.Gap, Until: trace.Millis(1000 * written).Add(clockSlack), Subject: table + "/" + partition,
			Detail: fmt.Sprintf("ClickHouse found the part %s of the table %s broken, and set it aside", part, table),
			Fix:    "Restore the database from a backup. To accept the loss, remove the part with ALTER TABLE … DROP DETACHED PART.",
		}
		if day, err := strconv.ParseInt(partition, 10, 64); err == nil && day < forever {
			gap.Time, gap.Until = trace.Millis((day+1-found.calendar().span)*dayLength), min(gap.Until, trace.Millis((day+1)*dayLength))
		}
		notices = append(notices, tracestore.Notice{Notice: gap})
		return nil
	}, &table, &partition, &part, &written)
	if code := codeOf(err); code == codeAccessDenied || code == codeReadOnly {
		return []tracestore.Notice{{Notice: trace.Notice{
			Kind: trace.Finding, Time: trace.At(time.Now()), Count: 1, Subject: "broken parts",
			Detail: "This account cannot see whether ClickHouse has set broken parts aside, so paths could lack facts and not say so.",
			Fix:    "Grant it " + grant + ".",
		}}}, nil
	}
	return notices, err
}
