package main

import (
	"crypto/rand"
	"fmt"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// newTraces returns the spans of the messages numbered [from, to), as OpenTelemetry's conventions for
// RocketMQ have them. Ids, keys and tags are like those of the benchmark's load generator.
func newTraces(from, to int) ptrace.Traces {
	traces := ptrace.NewTraces()
	service := func(name, host string) ptrace.SpanSlice {
		spans := traces.ResourceSpans().AppendEmpty()
		spans.Resource().Attributes().PutStr("service.name", name)
		spans.Resource().Attributes().PutStr("host.name", host)
		return spans.ScopeSpans().AppendEmpty().Spans()
	}
	producer, consumer := service("shop", "shop-1"), service("billing", "billing-1")
	for n := from; n < to; n++ {
		var traceID pcommon.TraceID
		var parent pcommon.SpanID
		rand.Read(traceID[:])
		id, key := idAndKey(n)
		add := func(spans ptrace.SpanSlice, operation, group string, kind ptrace.SpanKind) {
			var spanID pcommon.SpanID
			rand.Read(spanID[:])
			span, now := spans.AppendEmpty(), time.Now()
			span.SetTraceID(traceID)
			span.SetSpanID(spanID)
			span.SetParentSpanID(parent)
			span.SetName("bench-topic-0 " + operation)
			span.SetKind(kind)
			span.SetStartTimestamp(pcommon.NewTimestampFromTime(now))
			span.SetEndTimestamp(pcommon.NewTimestampFromTime(now.Add(time.Millisecond + time.Duration(spanID[0])*time.Microsecond)))
			attributes := span.Attributes()
			attributes.PutStr("messaging.system", "rocketmq")
			attributes.PutStr("messaging.operation", operation)
			attributes.PutStr("messaging.destination.name", "bench-topic-0")
			attributes.PutStr("messaging.message.id", id)
			attributes.PutInt("messaging.message.body.size", 128)
			attributes.PutStr("messaging.rocketmq.client_group", group)
			attributes.PutStr("messaging.rocketmq.message.tag", "created")
			attributes.PutStr("messaging.rocketmq.message.keys", key)
			parent = spanID
		}
		add(producer, "send", "bench-producer", ptrace.SpanKindProducer)
		add(consumer, "receive", "bench-group-0", ptrace.SpanKindConsumer)
		add(consumer, "process", "bench-group-0", ptrace.SpanKindConsumer)
	}
	return traces
}

func idAndKey(n int) (id, key string) {
	return fmt.Sprintf("7F0000011A2B3C4D5E6%d%08X%04X", n%4, n/100, uint16(n/4)), fmt.Sprint("ORD-", 1_000_000_000+n)
}
