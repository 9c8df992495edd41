package rocketmq

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/go-faster/jx"
)

// maxFields is far above the twenty or so ext fields of any real request.
const maxFields = 256

var errTooManyFields = fmt.Errorf("its header has over %d ext fields", maxFields)

func (c *Command) appendJSONHeader(dst []byte) []byte {
	w := jx.GetWriter()
	w.Buf = dst
	w.RawStr(`{"code":`)
	w.Int(c.Code)
	w.RawStr(`,"language":"GO","version":`)
	w.Int(c.Version)
	w.RawStr(`,"opaque":`)
	w.Int32(c.Opaque)
	w.RawStr(`,"flag":`)
	w.Int32(c.Flag)
	if c.Remark != "" {
		w.RawStr(`,"remark":`)
		w.Str(c.Remark)
	}
	w.RawStr(`,"extFields":{`)
	for i, f := range c.fields {
		if i > 0 {
			w.Comma()
		}
		w.ByteStr(c.text[f.name:f.value])
		w.RawStr(":")
		w.ByteStr(c.text[f.value:f.end])
	}
	w.RawStr("}}")
	dst, w.Buf = w.Buf, nil
	jx.PutWriter(w)
	return dst
}

func (c *Command) parseJSONHeader(header []byte) error {
	d := jx.GetDecoder()
	defer jx.PutDecoder(d)
	d.ResetBytes(header)
	return d.ObjBytes(func(d *jx.Decoder, key []byte) (err error) {
		if d.Next() == jx.Null {
			return d.Null()
		}
		switch string(key) {
		case "code":
			c.Code, err = d.Int()
		case "version":
			c.Version, err = d.Int()
		case "opaque":
			c.Opaque, err = d.Int32()
		case "flag":
			c.Flag, err = d.Int32()
		case "language":
			var name []byte
			name, err = d.Raw()
			c.Language = languageNamed(bytes.Trim(name, `" `))
		case "remark":
			c.Remark, err = d.Str()
		case "extFields":
			err = d.ObjBytes(c.parseJSONField)
		default:
			err = d.Skip()
		}
		return err
	})
}

func (c *Command) parseJSONField(d *jx.Decoder, name []byte) error {
	if len(c.fields) == maxFields {
		return errTooManyFields
	}
	f, err := c.parseJSONValue(d, name)
	c.fields = append(c.fields, f)
	return err
}

func (c *Command) parseJSONValue(d *jx.Decoder, name []byte) (_ field, err error) {
	start := len(c.text)
	c.text = append(c.text, name...)
	switch d.Next() {
	case jx.Null:
		err = d.Null()
	case jx.String:
		c.text, err = d.StrAppend(c.text)
	default: // The C++ client writes numbers bare.
		c.text, err = d.RawAppend(c.text)
	}
	return field{start, start + len(name), len(c.text)}, err
}

// A binary header:
//
//	int16 code | byte language | int16 version | int32 opaque | int32 flag |
//	int32 length, remark | int32 length, then for each field: int16 length, name, int32 length, value

const (
	languageOther = 7
	languageGo    = 9
)

// languages are by their code in a binary header.
var languages = [...]string{"JAVA", "CPP", "DOTNET", "PYTHON", "DELPHI", "ERLANG", "RUBY", "OTHER", "HTTP", "GO", "PHP", "OMS", "RUST", "NODE_JS"}

func languageOf(code byte) string {
	if int(code) >= len(languages) {
		code = languageOther
	}
	return languages[code]
}

func languageNamed(name []byte) string {
	for _, known := range &languages {
		if known == string(name) {
			return known
		}
	}
	return languages[languageOther]
}

func (c *Command) appendBinaryHeader(dst []byte) []byte {
	be := binary.BigEndian
	dst = append(be.AppendUint16(dst, uint16(c.Code)), languageGo)
	dst = be.AppendUint16(dst, uint16(c.Version))
	dst = be.AppendUint32(dst, uint32(c.Opaque))
	dst = be.AppendUint32(dst, uint32(c.Flag))
	dst = append(be.AppendUint32(dst, uint32(len(c.Remark))), c.Remark...)
	dst = be.AppendUint32(dst, 0)
	start := len(dst)
	for _, f := range c.fields {
		dst = append(be.AppendUint16(dst, uint16(f.value-f.name)), c.text[f.name:f.value]...)
		dst = append(be.AppendUint32(dst, uint32(f.end-f.value)), c.text[f.value:f.end]...)
	}
	be.PutUint32(dst[start-4:], uint32(len(dst)-start))
	return dst
}

func (c *Command) parseBinaryHeader(header []byte) error {
	in := cursor{rest: header}
	c.Code = in.uint16()
	if code := in.take(1); len(code) == 1 {
		c.Language = languageOf(code[0])
	}
	c.Version = in.uint16()
	c.Opaque = in.int32()
	c.Flag = in.int32()
	c.Remark = string(in.take(int(in.int32())))
	fields := cursor{rest: in.take(int(in.int32()))}
	for len(fields.rest) > 0 {
		if len(c.fields) == maxFields {
			return errTooManyFields
		}
		start := len(c.text)
		c.text = append(c.text, fields.take(fields.uint16())...)
		value := len(c.text)
		c.text = append(c.text, fields.take(int(fields.int32()))...)
		c.fields = append(c.fields, field{start, value, len(c.text)})
	}
	if in.short || fields.short {
		return errShort
	}
	return nil
}
