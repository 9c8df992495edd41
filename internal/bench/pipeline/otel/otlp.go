package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"

	"go.opentelemetry.io/collector/pdata/ptrace"
)

// sendOTLP posts the spans to a receiver, and prints the id and key of the first message of each request.
func sendOTLP(ctx context.Context, addr string, messages int) error {
	const messagesPerRequest = 250
	for first := 0; first < messages; first += messagesPerRequest {
		body, err := new(ptrace.ProtoMarshaler).MarshalTraces(newTraces(first, min(first+messagesPerRequest, messages)))
		request, requestErr := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+addr+"/v1/traces", bytes.NewReader(body))
		if err = errors.Join(err, requestErr); err != nil {
			return err
		}
		request.Header.Set("Content-Type", "application/x-protobuf")
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		if err := response.Body.Close(); err != nil || response.StatusCode != http.StatusOK {
			return errors.Join(err, fmt.Errorf("the receiver answered %s", response.Status))
		}
		fmt.Println(idAndKey(first))
	}
	return nil
}
