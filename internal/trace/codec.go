package trace

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/mqtrace/mqtrace/internal/rocketmq"
)

const (
	endOfField  = "\x01"
	endOfRecord = "\x02"
	// escape starts "\x031", "\x032" or "\x033", which stand for these three bytes inside a value.
	escape = '\x03'
	// cleared stands for an address that changes to none.
	cleared = "-"
	// maxShared keeps the count of shared bytes to one character, from '0' to 'z'.
	maxShared = 'z' - '0'
)

// A codec writes or reads the fields of one record, each as its change from the value before.
// That is zero except in a Sequence. No change is an empty field, and empty fields at the end are left out.
type codec struct {
	reading bool
	out     []byte
	empty   int // fields that are written only if another follows
	in      string
	err     error
}

func writer(dst []byte, kind string) codec { return codec{out: append(dst, kind...)} }

func reader(record string) (c codec, kind string) {
	c = codec{reading: true, in: record}
	kind = c.next()
	return c, kind
}

func (c *codec) end() []byte { return append(c.out, endOfRecord...) }

// begin starts a field that is not empty.
func (c *codec) begin() []byte {
	out := c.out
	for range c.empty + 1 {
		out = append(out, endOfField...)
	}
	c.empty = 0
	return out
}

func (c *codec) next() (field string) {
	if end := strings.IndexByte(c.in, endOfField[0]); end >= 0 {
		field, c.in = c.in[:end], c.in[end+1:]
	} else {
		field, c.in = c.in, ""
	}
	return field
}

func (c *codec) fail(field, want string) {
	if c.err == nil {
		c.err = fmt.Errorf("%.40q is no %s", field, want)
	}
}

func (c *codec) text(value *string) { c.textAfter(value, "") }

// textAfter starts a change from a text that was not empty with how many bytes the two start with alike.
func (c *codec) textAfter(value *string, before string) {
	if c.reading || *value != before {
		c.changeText(value, before)
	} else {
		c.empty++
	}
}

// changeText and changeNumber stand apart so that their callers are inlined, and most fields cost no call.
func (c *codec) changeText(value *string, before string) {
	if c.reading {
		c.readText(value, before)
	} else {
		c.writeText(*value, before)
	}
}

func (c *codec) readText(value *string, before string) {
	switch field := c.next(); {
	case field == "":
		*value = before
	case before == "":
		*value = unescape(field)
	case int(field[0]-'0') <= min(len(before), maxShared):
		*value = before[:field[0]-'0'] + unescape(field[1:])
	default:
		c.fail(field, "change to the text before")
	}
}

func (c *codec) writeText(text, before string) {
	out, start := c.begin(), 0
	if before != "" {
		limit := min(len(text), len(before), maxShared)
		for start+8 <= limit && text[start:start+8] == before[start:start+8] {
			start += 8
		}
		for start < limit && text[start] == before[start] {
			start++
		}
		out = append(out, '0'+byte(start))
	}
	for i := start; i < len(text); i++ {
		if b := text[i]; b <= escape && b != 0 {
			out, start = append(append(out, text[start:i]...), escape, '0'+b), i+1
		}
	}
	out = append(out, text[start:]...)
	c.out = out
}

var unescaper = strings.NewReplacer("\x031", "\x01", "\x032", "\x02", "\x033", "\x03")

func unescape(field string) string {
	if strings.IndexByte(field, escape) < 0 {
		return field
	}
	return unescaper.Replace(field)
}

func appendInt(dst []byte, n int64) []byte { return strconv.AppendInt(dst, n, 10) }

type integer interface{ ~uint8 | ~int32 | ~int64 }

func number[N integer](c *codec, value *N) { numberAfter(c, value, 0) }

func numberAfter[N integer](c *codec, value *N, before N) {
	if c.reading || *value != before {
		changeNumber(c, value, before)
	} else {
		c.empty++
	}
}

func changeNumber[N integer](c *codec, value *N, before N) {
	if !c.reading {
		c.out = appendInt(c.begin(), int64(*value-before))
	} else if *value = before; c.in != "" {
		*value += parseNumber[N](c, c.next())
	}
}

func parseNumber[N integer](c *codec, field string) N {
	if field == "" {
		return 0
	}
	n, err := strconv.ParseInt(field, 10, 64)
	if err != nil || int64(N(n)) != n {
		c.fail(field, "number in range")
	}
	return N(n)
}

func (c *codec) hostAfter(value *netip.AddrPort, before netip.AddrPort) {
	if !c.reading {
		switch {
		case *value == before:
			c.empty++
		case value.IsValid():
			c.out = value.AppendTo(c.begin())
		default:
			c.out = append(c.begin(), cleared...)
		}
	} else if field := c.next(); field == "" {
		*value = before
	} else if field != cleared {
		var err error
		if *value, err = netip.ParseAddrPort(field); err != nil || value.Addr().Zone() != "" {
			c.fail(field, "IP and port")
		}
	}
}

func (c *codec) ip(value *netip.Addr) {
	if !c.reading && !value.IsValid() {
		c.empty++
	} else if !c.reading {
		c.out = value.WithZone("").AppendTo(c.begin())
	} else if field := c.next(); field != "" {
		var err error
		if *value, err = netip.ParseAddr(field); err != nil || value.Zone() != "" {
			c.fail(field, "IP")
		}
	}
}

func (c *codec) offsetID(value *rocketmq.OffsetID) { c.offsetIDAfter(value, rocketmq.OffsetID{}) }

// offsetIDAfter writes one from the same broker as "+" and the change of its offset.
func (c *codec) offsetIDAfter(value *rocketmq.OffsetID, before rocketmq.OffsetID) {
	if !c.reading {
		switch {
		case *value == before:
			c.empty++
		case value.IsZero():
			c.out = append(c.begin(), cleared...)
		case value.Host == before.Host:
			c.out = appendInt(append(c.begin(), '+'), value.Offset-before.Offset)
		default:
			c.out = value.AppendTo(c.begin())
		}
		return
	}
	switch field := c.next(); {
	case field == "":
		*value = before
	case field[0] == '+' && !before.IsZero():
		*value = rocketmq.OffsetID{Host: before.Host, Offset: before.Offset + parseNumber[int64](c, field[1:])}
	case field != cleared:
		var ok bool
		if *value, ok = rocketmq.ParseOffsetID(field); !ok {
			c.fail(field, "offset id")
		}
	}
}
