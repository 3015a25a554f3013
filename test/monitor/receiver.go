package monitor

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"
)

// Delivery is an alert as it reached a person.
type Delivery struct {
	Alert
	At time.Time
}

// receiver is Alertmanager's webhook.
type receiver struct {
	server *httptest.Server

	mu        sync.Mutex
	delivered []Delivery
}

func newReceiver() *receiver {
	r := &receiver{}
	r.server = httptest.NewServer(r)
	return r
}

// configure gives the shipped configuration's receiver somewhere to send to.
func (r *receiver) configure(config []byte) []byte {
	const receiver = "  - name: fabric\n"
	return bytes.Replace(config, []byte(receiver), []byte(receiver+"    webhook_configs: [{url: "+r.server.URL+", send_resolved: false}]\n"), 1)
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	var message struct {
		Alerts []struct{ Labels, Annotations map[string]string }
	}
	if err := json.NewDecoder(request.Body).Decode(&message); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, a := range message.Alerts {
		r.delivered = append(r.delivered, Delivery{Alert{Labels: a.Labels, Annotations: a.Annotations}, time.Now()})
	}
}

func (r *receiver) close() {
	if r != nil {
		r.server.Close()
	}
}

// Delivered returns what Alertmanager has sent to its receiver, oldest first. An alert comes again with each change of its group.
func (m *Monitor) Delivered() []Delivery {
	m.receiver.mu.Lock()
	defer m.receiver.mu.Unlock()
	return slices.Clone(m.receiver.delivered)
}
