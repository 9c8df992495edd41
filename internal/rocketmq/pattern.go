package rocketmq

import (
	"bytes"
	"io"

	"github.com/go-faster/jx"
)

// maxPatternSize is above the header of a usual request.
const maxPatternSize = 2 << 10

// varies reports whether an ext field tends to differ between a peer's frames of one kind.
func varies(name []byte) bool {
	switch string(name) {
	case "b", "e", "g", "i", "topic", "queueId", "bornTimestamp", "properties", "Signature",
		"consumerGroup", "subVersion", "queueOffset", "commitOffset", "offset", "originMsgId",
		"msgId", "transactionId", "nextBeginOffset", "maxOffset":
		return true
	}
	return false
}

// A pattern is an earlier JSON header of a stream, with holes for the values that vary.
// A peer repeats the rest byte for byte, so comparing that replaces most of the parsing.
type pattern struct {
	header []byte
	sample Command // as parsed from header
	start  []byte  // what comes before the first hole
	holes  []hole
	misses int
	values jx.Decoder
}

type hole struct {
	field int // its place in Command.fields, or opaqueHole
	after []byte
}

const opaqueHole = -1

// parse gives c, which is empty, what c.parseJSONHeader would.
func (p *pattern) parse(c *Command, header []byte) error {
	if p.fill(c, header) {
		p.misses = 0
		return nil
	}
	c.Reset()
	err := c.parseJSONHeader(header)
	// One odd frame keeps the pattern, and a peer that shuffles its fields is seldom learned from.
	if p.misses++; err == nil && p.misses%16 == 2 && len(header) <= maxPatternSize {
		p.learn(c, header)
	}
	return err
}

func (p *pattern) fill(c *Command, header []byte) bool {
	rest, fits := bytes.CutPrefix(header, p.start)
	if !fits || len(p.holes) == 0 {
		return false
	}
	c.copyHeader(&p.sample)
	d := &p.values
	defer d.ResetBytes(nil)
	for _, h := range p.holes {
		var value []byte
		var err error
		if value, rest, fits = bytes.Cut(rest, h.after); !fits {
			return false
		}
		if d.ResetBytes(value); h.field == opaqueHole {
			c.Opaque, err = d.Int32()
		} else {
			f := c.fields[h.field]
			c.fields[h.field], err = c.parseJSONValue(d, c.text[f.name:f.value])
		}
		if err != nil || d.Skip() != io.EOF { //nolint:errorlint // Wrapped, it tells of a second value that is cut short.
			return false
		}
	}
	return len(rest) == 0
}

// learn takes a header that c was parsed from.
func (p *pattern) learn(c *Command, header []byte) {
	p.header, p.holes = append(p.header[:0], header...), p.holes[:0]
	p.sample.copyHeader(c)
	p.start = p.header
	last, fields := &p.start, 0
	cut := func(d *jx.Decoder, field int) error {
		value, err := d.Raw()
		at := cap(*last) - cap(value)
		after := (*last)[at+len(value):]
		*last = (*last)[:at]
		p.holes = append(p.holes, hole{field, after})
		last = &p.holes[len(p.holes)-1].after
		return err
	}
	_ = jx.DecodeBytes(p.header).ObjBytes(func(d *jx.Decoder, key []byte) error { // It has parsed before.
		switch {
		case string(key) == "opaque":
			return cut(d, opaqueHole)
		case string(key) != "extFields" || d.Next() == jx.Null:
			return d.Skip()
		}
		return d.ObjBytes(func(d *jx.Decoder, name []byte) error {
			if fields++; varies(name) {
				return cut(d, fields-1)
			}
			return d.Skip()
		})
	})
}

func (c *Command) copyHeader(from *Command) {
	c.fields, c.text = append(c.fields[:0], from.fields...), append(c.text[:0], from.text...)
	c.Code, c.Version, c.Opaque, c.Flag, c.Remark, c.Language = from.Code, from.Version, from.Opaque, from.Flag, from.Remark, from.Language
}
