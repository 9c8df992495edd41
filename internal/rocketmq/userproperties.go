package rocketmq

import "strings"

// IsUserProperty reports whether an application set the property with this name, and no broker or client library.
func IsUserProperty(name string) bool {
	switch name {
	case "BUYER_ID", "CHECK_IMMUNITY_TIME_IN_SECONDS", "CLUSTER", "CONSUME_START_TIME", "CORRECTION_FLAG", "CORRELATION_ID", "DELAY", "DUP_INFO",
		"EXTEND_UNIQ_INFO", "INSTANCE_ID", "KEYS", "MAX_OFFSET", "MAX_RECONSUME_TIMES", "MIN_OFFSET", "MQ2_FLAG", "MSG_REGION", "MSG_TYPE", "ORIGIN_GROUP",
		"ORIGIN_MESSAGE_ID", "PGROUP", "POP_CK", "POP_CK_OFFSET", "1ST_POP_TIME", "PUSH_REPLY_TIME", "REAL_QID", "REAL_TOPIC", "RECONSUME_TIME", "REPLY_TO_CLIENT",
		"RETRY_TOPIC", "TAGS", "TRACE_CONTEXT", "TRACE_ON", "TRANSACTION_CHECK_TIMES", "TRANSFER_FLAG", "TRAN_MSG", "TRAN_PREPARED_QUEUE_OFFSET", "TTL",
		"UNIQ_KEY", "WAIT", "DLQ_ORIGIN_TOPIC", "DLQ_ORIGIN_MESSAGE_ID":
		return false
	}
	return !strings.HasPrefix(name, "__") && !strings.HasPrefix(name, "TIMER_") && !strings.HasPrefix(name, "INNER_")
}

// OfUser returns the properties that an application set.
func (p Properties) OfUser() (own Properties) {
	for name, value := range p.All() {
		if IsUserProperty(string(name)) {
			own = own.Add(string(name), value)
		}
	}
	return own
}
