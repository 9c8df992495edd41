package broker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/mqtrace/mqtrace/internal/bench/load"
	"github.com/mqtrace/mqtrace/internal/bench/measure"
	"github.com/mqtrace/mqtrace/internal/traffic"
	"github.com/mqtrace/mqtrace/query/api"
)

// visible times lone messages from before their send until the API shows them.
func (b bench) visible(ctx context.Context, o *ours) error {
	took, err := load.TimeToVisible(ctx, o.nameServer, o.URL, b.Time, 2*time.Millisecond)
	if err != nil {
		return err
	}
	b.table = measure.NewTable(b.Out, "serve", "")
	b.table.Alone("A send becomes visible in the API", "ms, p50", milliseconds(took, 50))
	b.table.Alone("", "ms, max", milliseconds(took, 100))
	b.goals.atMost("A send is visible in its path, p50", milliseconds(took, 50), 300, " ms")
	b.table.Note("%d sends, one at a time", len(took))
	return nil
}

// A face is one way to ask for a path.
type face struct {
	label string
	ask   func(id string) (string, error)
	pause time.Duration // between questions
}

func (b bench) faces(ctx context.Context, o *ours) (viaAPI, page, command face) {
	const brokerPace = 12 * time.Millisecond // Asked faster, the live reads would wait for the limit on requests to a broker.
	return face{"A path through the API", func(id string) (string, error) { return fetch(ctx, o.URL+api.TracePath, url.Values{"q": {id}}) }, 0},
		face{"A path as a page", func(id string) (string, error) { return fetch(ctx, o.URL+"/trace", url.Values{"q": {id}}) }, brokerPace},
		face{"mqtrace trace, as a whole process", func(id string) (string, error) {
			result, err := b.Binary.Run(ctx, "trace", id, "--server", o.URL)
			return result.Stdout + result.Stderr, err
		}, 0}
}

// time asks for each sample in turn.
func (f face) time(samples []load.Sample) (took []time.Duration, err error) {
	for _, sample := range samples {
		time.Sleep(f.pause)
		start := time.Now()
		answer, err := f.ask(sample.ID)
		took = append(took, time.Since(start))
		if err == nil && !strings.Contains(answer, sample.Key) { // The id alone could be an echo of the question.
			err = fmt.Errorf("the answer for %s lacks %s: %.300s", sample.ID, sample.Key, answer)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.label, err)
		}
	}
	return took, nil
}

// commandLine compares the two commands that show a message's trace. Stock is given a record as its client writes one.
func (b bench) commandLine(ctx context.Context, peer *stock) error {
	const topic, id, sender = "bench-trace", "7F0000010001000000000000000000AB", "traced-producer"
	record := []string{"Pub", fmt.Sprint(time.Now().UnixMilli()), "DefaultRegion", sender, "orders", id, "created", "ORD-1", peer.broker, "128", "1", "0", id, "true"}
	producer := traffic.NewProducer(peer.nameServer, "bench-producer")
	defer producer.Close()
	_, err := producer.Send(ctx, traffic.Message{Topic: topic, Keys: []string{id}, Body: []byte(strings.Join(record, "\x01") + "\x02")})
	if err = errors.Join(err, load.AwaitRoute(ctx, peer.nameServer, topic)); err != nil {
		return err
	}
	if err := peer.catchUp(ctx); err != nil {
		return err
	}
	admin := face{"mqadmin", func(id string) (string, error) { return peer.Admin(ctx, "queryMsgTraceById", "-i", id, "-t", topic) }, 0}
	theirs, err := admin.time(slices.Repeat([]load.Sample{{ID: id, Key: sender}}, rounds))
	if err != nil {
		return err
	}
	return b.withOurs(ctx, "serve", "", func(o *ours) error {
		return peer.aside(func() error {
			filled, err := load.Fill(ctx, o.nameServer, load.Work{Groups: 1}, 30_000)
			if err = errors.Join(err, load.AwaitConsumed(ctx, o.URL, filled.Samples)); err != nil {
				return err
			}
			_, _, command := b.faces(ctx, o)
			own, err := command.time(filled.Samples)
			if err == nil {
				b.table.Compare("mqtrace trace; mqadmin queryMsgTraceById", "ms, p50", milliseconds(own, 50), milliseconds(theirs, 50))
				b.goals.atLeast("mqadmin's time over mqtrace trace's", milliseconds(theirs, 50)/milliseconds(own, 50), 100, "x")
			}
			return err
		})
	})
}

func fetch(ctx context.Context, address string, query url.Values) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address+"?"+query.Encode(), nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}
