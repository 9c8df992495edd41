package broker

import (
	"time"

	"github.com/mqtrace/mqtrace/internal/rocketmq"
)

const (
	// relayTime is how long a consumer has to answer, as on a stock broker.
	relayTime = 10 * time.Second
	// maxRelays bounds the requests that one consumer has yet to answer.
	maxRelays = 16
	// maxRelayedBytes bounds what waits for a client that does not read.
	maxRelayedBytes = 16 << 20
)

// relayed is a connection's part in requests that one client makes of another. The connection's mutex guards it.
type relayed struct {
	frames     []byte // to be written
	lastOpaque int32
	waiting    map[int32]asker // by the opaque that this connection's client was given
}

// An asker waits for a consumer's answer.
type asker struct {
	conn    *conn
	format  rocketmq.HeaderFormat
	opaque  int32
	timeout *time.Timer
}

// relay passes a request on to one consumer: for its running info, or to run its listener on a stored copy.
func (x *exchange) relay() error {
	group, clientID := x.request.Text("consumerGroup"), x.request.Text("clientId")
	onward := rocketmq.NewRequest(x.request.Code, "consumerGroup", group, "clientId", clientID)
	if x.request.Code == rocketmq.ConsumeDirectly {
		id, ok := rocketmq.ParseOffsetID(x.request.Text("msgId"))
		if !ok {
			return rocketmq.Statusf(rocketmq.SystemError, "msgId must be an offset id, not %.60q", x.request.Text("msgId"))
		}
		record, err := x.messageAt(id.Offset, x.reader.At)
		if err != nil {
			return err
		}
		onward.Set("msgId", id.String())
		onward.Set("brokerName", x.config.BrokerName)
		onward.Body = record.Stored
	} else if jstack := x.request.Text("jstackEnable"); jstack != "" {
		onward.Set("jstackEnable", jstack)
	}
	consumer, online := x.groups.PeerOf(group, clientID).(*conn)
	if !online {
		return rocketmq.Statusf(rocketmq.SystemError, "the consumer %.130q of the group %.130q is not online", clientID, group)
	}
	x.conn.pushes = true
	if !consumer.ask(onward, asker{conn: x.conn, format: x.request.Format, opaque: x.request.Opaque}) {
		return rocketmq.Statusf(rocketmq.SystemBusy, "the consumer %.130q has yet to answer earlier requests", clientID)
	}
	return errLater
}

// ask sends c's client a request, unless it is behind with those before.
func (c *conn) ask(request *rocketmq.Command, from asker) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := &c.relayed
	r.lastOpaque++
	if request.Opaque = r.lastOpaque; len(r.waiting) >= maxRelays || !c.post(request) {
		return false
	}
	if r.waiting == nil {
		r.waiting = map[int32]asker{}
	}
	late := &rocketmq.Command{
		Code: rocketmq.ConsumerTimedOut, Flag: rocketmq.FlagResponse, Opaque: request.Opaque,
		Remark: "the consumer did not answer within " + relayTime.String(),
	}
	from.timeout = time.AfterFunc(relayTime, func() { c.passBack(late) })
	r.waiting[request.Opaque] = from
	return true
}

// tell sends c's client a request that takes no answer, unless it is behind with those before.
func (c *conn) tell(request *rocketmq.Command) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	request.Flag = rocketmq.FlagOneWay
	return c.post(request)
}

// passBack hands a response of c's client to whoever still waits for it.
func (c *conn) passBack(response *rocketmq.Command) {
	c.mu.Lock()
	to, waits := c.relayed.waiting[response.Opaque]
	delete(c.relayed.waiting, response.Opaque)
	c.mu.Unlock()
	if !waits {
		return
	}
	to.timeout.Stop()
	var answer rocketmq.Command
	answer.Answer(&rocketmq.Command{Format: to.format, Opaque: to.opaque}, response.Code)
	answer.Remark, answer.Body = response.Remark, response.Body
	to.conn.mu.Lock()
	defer to.conn.mu.Unlock()
	to.conn.post(&answer)
}

// post leaves a frame for c's second goroutine to write. The caller holds c.mu.
func (c *conn) post(command *rocketmq.Command) bool {
	if len(c.relayed.frames) > maxRelayedBytes {
		return false
	}
	c.relayed.frames = command.AppendFrame(c.relayed.frames)
	c.countPosted()
	c.work.Wake()
	return true
}
