//! What the gateway serves under `/_fleet`, summed over the replicas.

use std::{collections::HashMap, mem, sync::Arc, time::Duration};

use futures::{StreamExt, future, stream};
use http::{Method, Request, Response};
use parking_lot::Mutex;
use serde::Serialize;
use spokewire_api::report::{
    FLEET_PATH, FleetReport, ServiceTrial, SpokeReport, SpokeTrial, TLS_TRIAL_PATH, TrialReport, TrialRequest,
};
use spokewire_proto::v1::{
    ReportReply, ReportRequest, SpokeTraffic, TlsProfile, TryProfileRequest, agent_client::AgentClient,
    peer_client::PeerClient,
};
use spokewire_runtime::{
    body::{self, Body},
    grpc::Channel,
    review::User,
    status,
    tls::{Offer, Profile},
};
use tokio::time::Instant;

use crate::{Hub, identity::Right, refusal::Refusal, router::ToAgent};

const PEER_TIMEOUT: Duration = Duration::from_secs(3);
const TRIAL_TIMEOUT: Duration = Duration::from_secs(15);
const TRIALS_AT_ONCE: usize = 512;
const MAX_TRIAL_BYTES: usize = 64 * 1024;
const MAX_REQUEST_BYTES: usize = 1 << 20;
const HOUR: Duration = Duration::from_secs(3600);
/// Far more than there are TLS libraries, but a stranger can offer anything.
const MAX_OFFERS: usize = 4096;

/// What callers offered in their handshakes, in this hour and the one before.
pub struct RecentOffers(Mutex<(Instant, [HashMap<Offer, u64>; 2])>);

impl Default for RecentOffers {
    fn default() -> Self {
        Self(Mutex::new((Instant::now(), Default::default())))
    }
}

impl RecentOffers {
    fn with<T>(&self, visit: impl FnOnce(&mut [HashMap<Offer, u64>; 2]) -> T) -> T {
        let (since, hours) = &mut *self.0.lock();
        if since.elapsed() >= HOUR {
            let last = mem::take(&mut hours[0]);
            hours[1] = if since.elapsed() < HOUR * 2 { last } else { HashMap::new() };
            *since = Instant::now();
        }
        visit(hours)
    }

    pub fn note(&self, offer: Offer) {
        self.with(|[hour, _]| {
            if hour.len() < MAX_OFFERS || hour.contains_key(&offer) {
                *hour.entry(offer).or_default() += 1;
            }
        });
    }

    fn count(&self, counts: impl Fn(&Offer) -> bool) -> u64 {
        self.with(|hours| {
            hours.iter().flatten().filter(|(offer, _)| counts(offer)).map(|(_, count)| count).sum()
        })
    }
}

pub async fn answer(hub: &Arc<Hub>, user: &User, request: Request<Body>) -> Result<Response<Body>, Refusal> {
    match (request.method(), request.uri().path()) {
        (&Method::GET, FLEET_PATH) => {
            hub.authenticator.require(user, Right::ListSpokes).await?;
            Ok(json(&fleet(hub).await))
        }
        (&Method::POST, TLS_TRIAL_PATH) => {
            hub.authenticator.require(user, Right::PatchSpokes).await?;
            let body = body::collect(request.into_body(), MAX_REQUEST_BYTES).await.ok();
            let request = body.and_then(|body| serde_json::from_slice(&body).ok());
            Ok(json(
                &trial(hub, request.ok_or(Refusal::BadRequest("the body is not a trial request"))?).await?,
            ))
        }
        _ => Err(Refusal::BadRequest("the hub serves GET /_fleet and POST /_fleet/tls-trial")),
    }
}

fn json(report: &impl Serialize) -> Response<Body> {
    status::json(serde_json::to_vec(report).expect("a report has only text for keys"))
}

/// This replica's part.
pub fn local(hub: &Hub, request: &ReportRequest) -> ReportReply {
    if let Some(candidate) = &request.candidate_profile {
        let profile = Profile::parse(&candidate.data).ok().map(|parsed| parsed.profile);
        let failing_handshakes =
            hub.offers.count(|offer| profile.as_ref().is_none_or(|profile| !profile.accepts(offer)));
        return ReportReply {
            spokes: Vec::new(),
            recent_handshakes: hub.offers.count(|_| true),
            failing_handshakes,
        };
    }
    let spokes = hub.directory.all().into_iter().map(|entry| {
        let traffic = &entry.traffic;
        SpokeTraffic {
            spoke: entry.name.clone(),
            requests: traffic.requests.iter().map(|count| count.get()).sum(),
            errors: traffic.requests[status::class(http::StatusCode::INTERNAL_SERVER_ERROR)].get(),
            latency_seconds: traffic.latency_seconds(),
            bytes_to_spoke: traffic.bytes_to_spoke.get(),
            bytes_from_spoke: traffic.bytes_from_spoke.get(),
            open_streams: traffic.open_streams.get(),
            connects: traffic.connects.get(),
            round_trip_seconds: entry.summary().map_or(0.0, |(_, round_trip)| round_trip.as_secs_f64()),
        }
    });
    ReportReply { spokes: spokes.collect(), ..ReportReply::default() }
}

/// From each replica that answers in time.
async fn gather(hub: &Hub, request: ReportRequest) -> Vec<ReportReply> {
    let calls = hub.peers.links().into_iter().map(|link| {
        let request = request.clone();
        async move {
            let mut client = PeerClient::new(Channel(link)).max_decoding_message_size(usize::MAX);
            Some(tokio::time::timeout(PEER_TIMEOUT, client.report(request)).await.ok()?.ok()?.into_inner())
        }
    });
    future::join_all(calls).await.into_iter().flatten().chain([local(hub, &request)]).collect()
}

async fn fleet(hub: &Hub) -> FleetReport {
    let replies = gather(hub, ReportRequest::default()).await;
    let report = |entry: Arc<_>| {
        let connected = hub.tunnel(&entry).is_some_and(|tunnel| tunnel.serving);
        SpokeReport { name: entry.name.clone(), connected, ..SpokeReport::default() }
    };
    let mut spokes: Vec<_> = hub.directory.all().into_iter().map(report).collect();
    for part in replies.iter().flat_map(|reply| &reply.spokes) {
        let Ok(index) = spokes.binary_search_by(|spoke| spoke.name.cmp(&part.spoke)) else { continue };
        let sum = &mut spokes[index];
        sum.requests += part.requests;
        sum.errors += part.errors;
        sum.latency_seconds += part.latency_seconds;
        sum.bytes_to_spoke += part.bytes_to_spoke;
        sum.bytes_from_spoke += part.bytes_from_spoke;
        sum.open_streams += part.open_streams;
        sum.connects += part.connects;
        sum.round_trip_seconds =
            sum.round_trip_seconds.or(Some(part.round_trip_seconds).filter(|seconds| *seconds > 0.0));
    }
    FleetReport { replicas: replies.len() as u32, spokes }
}

async fn trial(hub: &Arc<Hub>, request: TrialRequest) -> Result<TrialReport, Refusal> {
    Profile::parse(&request.profile).map_err(|_| Refusal::BadRequest("the TLS profile is invalid"))?;
    let candidate = Some(TlsProfile { data: request.profile });
    let mut report = TrialReport::default();
    let (names, question) = if request.spokes.is_empty() {
        for reply in gather(hub, ReportRequest { candidate_profile: candidate.clone() }).await {
            report.caller_handshakes += reply.recent_handshakes;
            report.failing_caller_handshakes += reply.failing_handshakes;
        }
        let all = hub.directory.all().iter().map(|entry| entry.name.clone()).collect();
        (all, TryProfileRequest { central_profile: candidate, spoke_profile: None })
    } else {
        (request.spokes, TryProfileRequest { central_profile: None, spoke_profile: candidate })
    };
    let trials = stream::iter(names).map(|name| try_on(hub.clone(), name, question.clone()));
    report.spokes = trials.buffer_unordered(TRIALS_AT_ONCE).collect().await;
    report.spokes.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Ok(report)
}

async fn try_on(hub: Arc<Hub>, name: String, question: TryProfileRequest) -> SpokeTrial {
    let ask = async {
        let entry = hub.spoke(&name).map_err(|refusal| refusal.to_string())?;
        let mut agent =
            AgentClient::new(Channel(ToAgent(hub, entry))).max_decoding_message_size(MAX_TRIAL_BYTES);
        let reply = tokio::time::timeout(TRIAL_TIMEOUT, agent.try_profile(question)).await;
        reply.map_err(|_| "its agent did not answer")?.map_err(|status| status.message().to_owned())
    };
    let problem = |text: String| Some(text).filter(|text| !text.is_empty());
    match ask.await.map(tonic::Response::into_inner) {
        Ok(reply) => {
            let services =
                reply.services.into_iter().filter(|it| !it.service.is_empty()).map(|it| ServiceTrial {
                    service: it.service,
                    recent_handshakes: it.recent_handshakes,
                    problem: problem(it.problem),
                });
            SpokeTrial { name, answered: true, problem: problem(reply.problem), services: services.collect() }
        }
        Err(why) => SpokeTrial { name, answered: false, problem: Some(why), services: Vec::new() },
    }
}
