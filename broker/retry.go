package broker

import (
	"math"

	"github.com/mqtrace/mqtrace/broker/commitlog"
	"github.com/mqtrace/mqtrace/internal/rocketmq"
)

// sendBack stores a failed copy again: parked on its way to the group's retry topic, or in its DLQ.
func (x *exchange) sendBack() error {
	group, chosen := x.request.Text("group"), x.numberOr("delayLevel", 0)
	limit := x.groupRetryLimit("maxReconsumeTimes", group)
	failed, err := x.recordAt(x.reader.ToCopy)
	if err != nil {
		return err
	}
	if rocketmq.IsParkingTopic(string(failed.Topic)) {
		return rocketmq.Statusf(rocketmq.SystemError, "the message at offset %d is still waiting, so it cannot have failed", failed.LogOffset)
	}
	level, dead := x.ladder.AfterFailure(int(failed.Reconsumes), int(limit), int(chosen))
	name := rocketmq.RetryTopic(group)
	if dead {
		name = rocketmq.DeadTopic(group)
	}
	t, err := x.groupTopic(name, group)
	if err != nil {
		return err
	}
	queue, err := t.writable(-1)
	if err != nil {
		return err
	}

	p, topic := retryProperties(x.properties[:0], &failed.Message)
	marks := commitlog.Marks{Traced: !x.topics.isTrace(string(topic))}
	if dead {
		p = p.Add(rocketmq.PropDelay, []byte("0"))
	} else {
		p, queue = x.scheduler.Park(p, queue, level)
	}
	failed.Properties, x.properties = p, p
	failed.Reconsumes, failed.HalfOffset = min(failed.Reconsumes, math.MaxInt32-1)+1, 0
	x.batch.AddCopy(queue, failed, marks)
	return x.owe(receipt{})
}

// retryProperties appends those that stock gives a copy that is sent back, and returns the message's own topic.
func retryProperties(p rocketmq.Properties, failed *rocketmq.Message) (_ rocketmq.Properties, topic []byte) {
	hasOrigin := false
	for name, value := range failed.Properties.All() {
		switch string(name) {
		case rocketmq.PropDelay, rocketmq.PropRealTopic, rocketmq.PropRealQueue, rocketmq.PropWait,
			rocketmq.PropTimerSeconds, rocketmq.PropTimerMillis, rocketmq.PropTimerAt:
			continue
		case rocketmq.PropRetryTopic:
			topic = value
		case rocketmq.PropOriginMessageID:
			hasOrigin = true
		}
		p = p.Add(string(name), value)
	}
	if topic == nil {
		topic = failed.Topic
		p = p.Add(rocketmq.PropRetryTopic, topic)
	}
	if !hasOrigin {
		var id [56]byte
		p = p.Add(rocketmq.PropOriginMessageID, failed.OffsetID().AppendTo(id[:0]))
	}
	return p.Add(rocketmq.PropWait, []byte("false")), topic
}

// recordAt returns the message whose log offset the request names.
func (x *exchange) recordAt(read func(offset int64) (*commitlog.Record, error)) (*commitlog.Record, error) {
	offset := x.number("offset", 64)
	if x.badField != nil {
		return nil, x.badField
	}
	return x.messageAt(offset, read)
}

func (x *exchange) messageAt(offset int64, read func(int64) (*commitlog.Record, error)) (*commitlog.Record, error) {
	record, err := read(offset)
	if err == nil {
		// Neither the broker's own state nor what a deleted topic held is a message.
		if t := x.topics.get(record.Topic); t == nil || record.QueueOffset < t.Starts[record.QueueID] {
			err = commitlog.ErrNoRecord
		}
	}
	if err != nil {
		return nil, rocketmq.Statusf(rocketmq.SystemError, "read log offset %d: %v", offset, err)
	}
	return record, nil
}
