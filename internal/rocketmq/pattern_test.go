package rocketmq

import (
	"bytes"
	"testing"
)

// sameWithPattern fails unless header reads alike with and without the pattern of sample. It reports whether that fitted.
func sameWithPattern(t *testing.T, sample, header string) (fitted bool) {
	t.Helper()
	var p pattern
	var got, want Command
	for range 2 {
		got.Reset()
		_ = p.parse(&got, []byte(sample))
	}
	got.Reset()
	gotErr, wantErr := p.parse(&got, []byte(header)), want.parseJSONHeader([]byte(header))
	if (gotErr == nil) != (wantErr == nil) {
		t.Fatalf("after %s\n%s\ngives %v, and alone %v", sample, header, gotErr, wantErr)
	}
	got.Format, want.Format = BinaryHeader, BinaryHeader
	if wantErr == nil && (!bytes.Equal(got.AppendFrame(nil), want.AppendFrame(nil)) || got.Language != want.Language) {
		t.Fatalf("after %s\n%s\nreads as %q, and alone as %q", sample, header, got.AppendFrame(nil), want.AppendFrame(nil))
	}
	return p.misses == 0
}

const sampleHeader = `{"code":310,"extFields":{"a":"g","e":"1","i":"K\u0001v","j":"0"},"opaque":5}`

var patternCases = map[string]bool{
	`{"code":310,"extFields":{"a":"g","e":"22","i":"\",\"j\":\"0\"}","j":"0"},"opaque":-77}`: true,
	`{"code":310,"extFields":{"a":"g","e":3 ,"i":null,"j":"0"},"opaque":6}`:                  true,
	`{"code":310,"extFields":{"a":"h","e":"1","i":"","j":"0"},"opaque":5}`:                   false,
	`{"code":310,"extFields":{"a":"g","e":"1","b":"other","i":"","j":"0"},"opaque":5}`:       false,
	`{"code":310,"extFields":{"a":"g","e":{"x":1,"i":2},"i":"","j":"0"},"opaque":5}`:         false,
	`{"code":310,"extFields":{"a":"g","e":"1"[,"i":"","j":"0"},"opaque":5}`:                  false,
	`{"code":310,"extFields":{"a":"g","e":,"i":"","j":"0"},"opaque":5}`:                      false,
	`{"code":310,"extFields":{"a":"g","e":"1","i":"","j":"0"},"opaque":5,"code":11}`:         false,
}

func TestAPatternFitsWhereOnlyItsHolesDiffer(t *testing.T) {
	for header, fits := range patternCases {
		if sameWithPattern(t, sampleHeader, header) != fits {
			t.Errorf("%s: it should be %t that the pattern fits", header, fits)
		}
	}
}

func TestCapturedHeadersReadAlikeAfterEachOther(t *testing.T) {
	headers, fitted := capturedHeaders(t), 0
	for i, sample := range headers {
		for _, header := range headers[i:min(i+20, len(headers))] {
			if sameWithPattern(t, sample, header) && header != sample {
				fitted++
			}
		}
	}
	if fitted == 0 {
		t.Error("no real header fits the pattern of another")
	}
}

func FuzzPattern(f *testing.F) {
	for header := range patternCases {
		f.Add(sampleHeader, header)
	}
	f.Fuzz(func(t *testing.T, sample, header string) {
		sameWithPattern(t, sample, header)
		for at := range min(len(sample), 100) { // Two unrelated texts would seldom reach a hole.
			sameWithPattern(t, sample, sample[:at]+header[:min(len(header), 12)]+sample[at+1:])
		}
	})
}
