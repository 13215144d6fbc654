package live

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/etcd"
	"github.com/reckon/reckon/drivers/host"
	"github.com/reckon/reckon/drivers/kubernetes"
	"github.com/reckon/reckon/drivers/pki"
	"github.com/reckon/reckon/drivers/ssh"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/render"
)

// healthURLs are where the services answer on their host's loopback.
var healthURLs = map[fsm.Service]string{
	fsm.Kubelet:           fmt.Sprintf("http://127.0.0.1:%d/healthz", kubeletHealthPort),
	fsm.ControllerManager: fmt.Sprintf("https://127.0.0.1:%d/healthz", managerPort),
	fsm.Scheduler:         fmt.Sprintf("https://127.0.0.1:%d/readyz", schedulerPort),
}

// nodeObserver observes one node, once.
type nodeObserver struct {
	*World
	nodeReader
	remote *ssh.Client
	seen   *fsm.NodeObservation
	// complaints holds why each service that is running is not ready.
	complaints map[fsm.Service]string
	// lastWords holds those of each service that is not steady.
	lastWords map[fsm.Service]string
	// hidden is what may not be quoted of a log.
	hidden mask
}

// observeNode adds the node to an observation: what the probe found, and what its services and the API say.
func (w *World) observeNode(ctx context.Context, visit reconciler.Visit, probe host.Facts, etcdCA *pki.Authority, result *reconciler.VisitResult) error {
	authorities := []*pki.Authority{etcdCA}
	if visit.Keys != nil {
		keyring, err := w.keyring(ctx, visit.Keys)
		if err != nil {
			return keyError{err}
		}
		authorities = []*pki.Authority{keyring.CA, keyring.frontProxy, etcdCA}
	}
	remote, release := w.connections.acquire(visit.ClusterContext, visit.Host)
	defer release()
	o := nodeObserver{World: w, nodeReader: newNodeReader(visit, probe), remote: remote, complaints: map[fsm.Service]string{}, lastWords: map[fsm.Service]string{}}
	o.seen = o.observation(authorities...)
	result.Observation.Node = o.seen
	if visit.Spec.Kubernetes == nil {
		return nil
	}
	o.seen.IP = o.address(ctx)
	if o.seen.Files[fsm.FileKubeKeys] != "" {
		o.hidden = componentMask(visit.Spec.Kubernetes)
	}
	var etcdTrouble, nodeTrouble string
	if external := visit.Spec.Etcd.External; external != nil && visit.Host.AsNode.ControlPlane {
		etcdTrouble = o.askExternalEtcd(ctx, external)
	}
	if visit.Keys != nil {
		o.askServices(ctx)
		o.judgeStability()
		nodeTrouble = o.askAPI(ctx, result)
	}
	o.seen.Virtual = o.virtual()
	if o.seen.Trouble = etcdTrouble; etcdTrouble == "" {
		o.seen.Trouble, o.seen.Quote = o.trouble(nodeTrouble)
	}
	if object := o.seen.Object; object != nil && object.Exists && !object.Ready && !object.NoNetwork && unauthorized.MatchString(o.seen.Quote) {
		o.seen.Refused = fsm.KubeletCertificate
	}
	return ctx.Err()
}

// address returns the host's internal address, if the host has it. A name is looked up only until the node has started.
func (o nodeObserver) address(ctx context.Context) netip.Addr {
	target := o.visit.Host
	if len(addressesOf(o.visit, o.probe)) == 0 && !target.Joining {
		return target.AsNode.IP
	}
	return ownAddress(ctx, o.visit, o.probe, func(address netip.Addr) bool {
		return address.Is4() == o.visit.Spec.Kubernetes.Network.Pods.Addr().Is4()
	})
}

func (o nodeObserver) askServices(ctx context.Context) {
	failures := concurrently(fsm.Services, func(service fsm.Service) error {
		if !o.seen.Runs(service) {
			return nil
		}
		return o.askService(ctx, service)
	})
	for i, service := range fsm.Services {
		if running, ok := o.seen.Services[service]; ok {
			running.Ready = failures[i] == nil
			o.seen.Services[service] = running
		}
		if unready, ok := errors.AsType[*kubernetes.UnreadyError](failures[i]); ok && len(unready.Checks) <= mostChecks {
			o.complaints[service] = unready.Error()
		} else if errors.Is(failures[i], context.DeadlineExceeded) {
			o.complaints[service] = "it runs, and does not answer"
		}
	}
}

// With more checks failing than this, a server is still starting, and which they are is no news.
const mostChecks = 3

func (o nodeObserver) askService(ctx context.Context, service fsm.Service) error {
	switch service {
	case fsm.Containerd:
		if !o.seen.Services[service].Ready {
			return errors.New("it is starting")
		}
		if complaint := o.Complaints[string(service)]; complaint != "" {
			return errors.New(complaint)
		}
		return nil
	case fsm.Balancer:
		if !slices.Contains(o.probe.Ports, fsm.BalancerPort) {
			return errors.New("it is not listening")
		}
		return nil
	case fsm.APIServer:
		return o.withLocalAPI(ctx, o.visit.ClusterContext, o.visit.Host, func(client *kubernetes.Client) error { return withOneRetry(ctx, client.Ready) })
	default:
		return withOneRetry(ctx, func(ctx context.Context) error { return kubernetes.Healthy(ctx, o.remote.Dial, healthURLs[service]) })
	}
}

// withOneRetry asks again at once after a failure, since one lost answer does not make a node unhealthy.
func withOneRetry(ctx context.Context, ask func(context.Context) error) error {
	if withAPITimeout(ctx, ask) == nil {
		return nil
	}
	return withAPITimeout(ctx, ask)
}

// askAPI asks for the node's Node the way that its kubelet would, and a control plane's own API server for the system too.
func (o nodeObserver) askAPI(ctx context.Context, result *reconciler.VisitResult) (trouble string) {
	spec, serves := o.visit.Spec.Kubernetes, o.seen.Services[fsm.APIServer].Ready
	address := render.APIEndpoint(spec)
	switch {
	case serves:
		address = render.LocalAPI
	case o.visit.Host.FormerAPI != "" && !o.seen.Runs(fsm.Balancer):
		address = o.visit.Host.FormerAPI
	case o.seen.Files[fsm.FileKubeletSettings] == "" && !o.seen.Runs(fsm.Kubelet), spec.NodeEndpoint() == "" && !o.seen.Runs(fsm.Balancer):
		return ""
	}
	client, hangUp, err := o.connectAPI(ctx, o.visit.ClusterContext, o.visit.Host, address)
	if err != nil {
		return ""
	}
	defer hangUp()
	var node *kubernetes.Node
	if withOneRetry(ctx, func(ctx context.Context) (err error) {
		node, err = client.Node(ctx, o.visit.Host.ID.Name)
		return err
	}) != nil {
		return "no API server answers it at " + address
	}
	o.seen.Object = &fsm.NodeObject{}
	if node != nil {
		version, _ := config.ParseVersion(node.Version) // none until its kubelet has reported
		_, worker := node.Labels[render.WorkerLabel]
		// For a while after a restart, the Node says what its kubelet said before.
		current := node.Boot == o.probe.Boot && node.Heard.After(o.KubeletStarted)
		o.seen.Object = &fsm.NodeObject{
			Exists: true, Ready: node.Ready && current, NoNetwork: node.NoNetwork && current, Version: version,
			Pressure: node.Pressure, Worker: worker, Cordoned: node.Cordoned, Schedulable: node.Schedulable, StartupTaint: node.StartupTaint,
		}
		if spec.CloudProvider != "" && node.IP != o.seen.IP {
			o.seen.Object.OtherIP = node.IP
		}
		o.seen.Serves = o.askKubelet(ctx, node.Kubelet)
		o.seen.Object.Probing = o.seen.Object.Ready && o.isProbing(ctx, client, version)
		if node.Cordoned && o.visit.Host.DrainHeld {
			asking, cancel := context.WithTimeout(ctx, apiTimeout)
			defer cancel()
			o.seen.Object.Drainable = client.Drainable(asking, o.visit.Host.ID.Name)
		}
		if o.visit.Preview {
			asking, cancel := context.WithTimeout(ctx, 2*apiTimeout)
			defer cancel()
			result.DrainCost = fsm.DrainCost(client.DrainCost(asking, o.visit.Host.ID.Name))
		}
		if len(node.Labels) > 0 {
			o.seen.Object.Marks = render.Marks{Labels: node.Labels, Taints: node.Taints}.Digest()
		}
		if trouble = node.Complaint; !current && o.seen.Runs(fsm.Kubelet) {
			trouble = "its kubelet has not reached the API at " + render.APIEndpoint(spec) + " since it started"
		}
	}
	if serves {
		if system := o.askSystem(ctx, client, o.visit.Spec); system != nil && o.askLeaders(ctx, client, system) == nil {
			result.System = system
		}
	}
	return trouble
}

// isProbing takes pods that cannot be listed to be out, since only those of a kubelet that has just started are asked for.
func (o nodeObserver) isProbing(ctx context.Context, client *kubernetes.Client, version config.Version) (probing bool) {
	err := withOneRetry(ctx, func(ctx context.Context) (err error) {
		probing, err = client.Probing(ctx, o.visit.Host.ID.Name, version, o.KubeletStarted, o.probe.Clock)
		return err
	})
	return probing || err != nil
}

func (o nodeObserver) askLeaders(ctx context.Context, client *kubernetes.Client, system *fsm.System) error {
	ctx, cancel := context.WithTimeout(ctx, 2*apiTimeout)
	defer cancel()
	spec := o.visit.Spec.Kubernetes
	args := map[fsm.Service]map[string]string{fsm.ControllerManager: spec.ControllerManager.Args, fsm.Scheduler: spec.Scheduler.Args}
	for _, service := range []fsm.Service{fsm.ControllerManager, fsm.Scheduler} {
		// The usual lease may be left from before the file turned it off, or named another.
		if args[service]["leader-elect"] == "false" || args[service]["leader-elect-resource-name"]+args[service]["leader-elect-resource-namespace"]+args[service]["config"] != "" {
			continue
		}
		leaderless, err := client.Leaderless(ctx, string(service), o.probe.Clock)
		if leaderless {
			system.Leaderless, system.Complaint = service, quote(o.hidden.tail(client.LastLine(ctx, string(service), o.visit.Host.ID.Name)))
		}
		if leaderless || err != nil {
			return err
		}
	}
	return nil
}

func (w *World) askSystem(ctx context.Context, client *kubernetes.Client, spec *config.Cluster) *fsm.System {
	asking, cancel := context.WithTimeout(ctx, 2*apiTimeout)
	defer cancel()
	found, err := client.System(asking)
	if err != nil {
		return nil
	}
	admins, err := client.Admins(asking)
	if err != nil {
		return nil
	}
	policies, err := askPolicies(asking, client, spec, found)
	if err != nil {
		return nil
	}
	system := &fsm.System{Files: fsm.Digests{}, Admins: admins, DNS: found.DNS, Trouble: found.Trouble, Rollouts: map[fsm.ManagedFile]fsm.Rollout{}}
	system.Policies = policies
	if system.KubeletClient, err = client.KubeletClientBound(asking, render.KubeletClientLeaf(true).User); err != nil {
		return nil
	}
	for managed, rollout := range found.Rollouts {
		system.Rollouts[fsm.ManagedFile(managed)] = fsm.Rollout{Trouble: rollout.Trouble, Updated: rollout.Updated}
	}
	for managed, inputs := range found.Inputs {
		system.Files[fsm.ManagedFile(managed)] = fsm.Digest(inputs)
	}
	if addClusterInfo(asking, client, system) != nil {
		return nil
	}
	if system.Addons, err = w.askAddons(ctx, client, spec); err != nil {
		return nil
	}
	return system
}

// kubeletPatience is how long the kubelet's errors are those of any start.
const kubeletPatience = 20 * time.Second

// trouble explains the first service that crashes, or else the first that is not ready, or else the Node.
func (o nodeObserver) trouble(ofNode string) (trouble, quoted string) {
	if service, stability := o.seen.Crashing(); stability != fsm.Steady {
		return o.lastWords[service], ""
	}
	if o.probe.Clock.Sub(o.KubeletStarted) > kubeletPatience {
		quoted = quote(o.Complaints[string(fsm.Kubelet)])
	}
	for _, service := range fsm.Services {
		switch _, expected := o.Manifests[string(service)]; {
		case o.seen.Services[service].Ready:
		case service == fsm.Containerd && o.seen.Runs(service):
			return quote(o.Complaints[string(service)]), ""
		case service == fsm.Kubelet && o.seen.Runs(service):
			return o.complaints[service], quoted
		case o.seen.Runs(service):
			return o.complaints[service], ""
		case expected:
			return "", quote(o.Complaints[string(service)])
		}
	}
	if ofNode == "" {
		return "", ""
	}
	return ofNode, quoted
}

// askExternalEtcd has each endpoint make a linearizable read, from the host. It says why none answers, if none does.
func (o nodeObserver) askExternalEtcd(ctx context.Context, external *config.ExternalEtcd) (trouble string) {
	credentials, err := externalCredentials(o.visit.Spec)
	failures := concurrently(external.Endpoints, func(endpoint string) error {
		if err != nil {
			return err
		}
		return withAPITimeout(ctx, func(ctx context.Context) error { return etcd.Healthy(ctx, endpoint, o.remote.Dial, credentials) })
	})
	for i, endpoint := range external.Endpoints {
		if failures[i] != nil {
			o.seen.SilentEtcd = append(o.seen.SilentEtcd, endpoint)
		}
	}
	if len(o.seen.SilentEtcd) < len(external.Endpoints) {
		return ""
	}
	return failures[0].Error()
}

func externalCredentials(spec *config.Cluster) (*tls.Config, error) {
	external, credentials := spec.Etcd.External, &tls.Config{MinVersion: tls.VersionTLS12}
	if external.CAFile != "" {
		credentials.RootCAs = x509.NewCertPool()
		credentials.RootCAs.AppendCertsFromPEM(spec.Files[external.CAFile])
	}
	if external.KeyFile == "" {
		return credentials, nil
	}
	key, err := config.Secret{File: external.KeyFile}.Read()
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(spec.Files[external.CertFile], []byte(key))
	if err != nil {
		return nil, fmt.Errorf("certFile and keyFile are no pair: %w", err)
	}
	credentials.Certificates = []tls.Certificate{pair}
	return credentials, nil
}
