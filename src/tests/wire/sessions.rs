//! Logging in, and staying logged in.

use base64::prelude::*;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use rstest::rstest;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::proxy::{Action, Seen};
use super::{Served, send};
use crate::sandbox::Tuning;
use crate::tests::world::{World, yes};
use crate::warehouse::Effect;

const PRIVATE_KEY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/keys/throwaway.p8");
const PUBLIC_KEY: &str = include_str!("../../../tests/keys/throwaway.pub");

async fn passing() -> Served {
    Served::start(World::on_v1().await, Tuning::default(), |_: &mut Seen| Action::Pass).await
}

fn login(served: &Served) -> Value {
    served.proxy.forwarded(|seen| seen.uri.path().ends_with("login-request")).pop().unwrap().body["data"].take()
}

#[tokio::test]
async fn a_key_pair_login_bears_a_token_that_its_public_key_verifies() {
    let served = passing().await;
    let settings = |passphrase| {
        [
            ("ACCOUNT", "xy12345.eu-central-1"),
            ("USER", "migrator"),
            ("PRIVATE_KEY_FILE", PRIVATE_KEY),
            ("PRIVATE_KEY_FILE_PWD", passphrase),
        ]
    };
    assert!(
        served.session_with(&settings("wrong")).err().unwrap().contains("passphrase does not open")
    );
    assert!(served.session_with(&settings("")).err().unwrap().contains("PRIVATE_KEY_PASSPHRASE"));
    // The sandbox knows no public keys, so it refuses; the test looks at what was sent.
    send(&*served.session_with(&settings("open-sesame")).unwrap(), Effect::Read, "SELECT 1")
        .await
        .unwrap_err();

    let login = login(&served);
    assert!(login["AUTHENTICATOR"] == "SNOWFLAKE_JWT" && login["PASSWORD"].is_null());
    let key = DecodingKey::from_rsa_pem(PUBLIC_KEY.as_bytes()).unwrap();
    let claims = jsonwebtoken::decode::<Value>(
        login["TOKEN"].as_str().unwrap(),
        &key,
        &Validation::new(Algorithm::RS256),
    )
    .unwrap()
    .claims;
    let fingerprint = BASE64_STANDARD
        .encode(Sha256::digest(pkcs8::Document::from_pem(PUBLIC_KEY).unwrap().1.as_bytes()));
    assert_eq!(claims["sub"], "XY12345.MIGRATOR");
    assert_eq!(claims["iss"], format!("XY12345.MIGRATOR.SHA256:{fingerprint}"));
}

#[rstest]
#[case("oauth")]
#[case("programmatic_access_token")]
#[tokio::test]
async fn a_token_from_a_file_logs_in_with_the_session_pinned(#[case] authenticator: &str) {
    let served = passing().await;
    std::fs::write(served.world.path().join("token"), format!("{}\r\n", served.address.password))
        .unwrap();
    let session = served.session_with(&[
        ("AUTHENTICATOR", authenticator),
        ("TOKEN_FILE_PATH", "~/token"),
        ("PASSWORD", ""),
        ("ROLE", "analyst"),
    ]);
    assert_eq!(
        send(&*session.unwrap(), Effect::Read, "SELECT CURRENT_ROLE()").await.unwrap().lines(),
        ["ANALYST"]
    );
    let login = login(&served);
    assert!(login["AUTHENTICATOR"] == authenticator.to_uppercase() && login["PASSWORD"].is_null());
    assert_eq!(login["SESSION_PARAMETERS"]["TIMEZONE"], "UTC");
}

#[tokio::test]
async fn a_session_that_cannot_be_renewed_is_replaced_by_one_in_the_same_role() {
    let mut expired = false;
    let rule = move |seen: &mut Seen| match seen.uri.path() {
        "/session/token-request" => {
            Action::Answer(json!({ "success": false, "code": "390114", "data": null }))
        }
        _ if seen.is_a_change() && !std::mem::replace(&mut expired, true) => {
            Action::Answer(json!({ "success": false, "code": "390112", "data": null }))
        }
        _ => Action::Pass,
    };
    let served = Served::start(World::on_v1().await, Tuning::default(), rule).await;
    let session = served.session();
    for setting in ["USE ROLE ANALYST", "USE SECONDARY ROLES NONE", "USE ROLE LOADER"] {
        send(&*session, Effect::Session, setting).await.unwrap();
    }
    send(&*session, Effect::Change, "CREATE TABLE SHOP.SALES.LATER (A INT)").await.unwrap();
    let who =
        send(&*session, Effect::Read, "SELECT CURRENT_ROLE(), IS_ROLE_IN_SESSION('ACCOUNTADMIN')")
            .await
            .unwrap();
    assert_eq!(who.lines(), ["LOADER|false"]);
    assert_eq!(served.proxy.forwarded(|seen| seen.uri.path().ends_with("login-request")).len(), 2);
}

#[tokio::test]
async fn many_sessions_run_at_once_each_in_its_own_role() {
    let served = passing().await;
    let run = async |role: &'static str| {
        let session = served.session_with(&[("ROLE", role)]).unwrap();
        send(&*session, Effect::Read, "CALL SYSTEM$WAIT(1)").await.unwrap();
        send(&*session, Effect::Read, "SELECT CURRENT_ROLE()").await.unwrap().lines().concat()
    };
    let roles = ["LOADER", "ANALYST", "FINANCE"].repeat(5);
    assert_eq!(futures::future::join_all(roles.iter().copied().map(run)).await, roles);
}

#[tokio::test]
async fn the_login_keeps_a_quoted_role_and_names_a_supported_driver() {
    let served = passing().await;
    served.world.sql(r#"USE ROLE ACCOUNTADMIN; CREATE ROLE "night shift""#).await;
    let session = served.session_with(&[("ROLE", r#""night shift""#)]).unwrap();
    let role = send(&*session, Effect::Read, "SELECT CURRENT_ROLE()").await.unwrap();
    assert_eq!(role.lines(), ["night shift"]);
    let version = login(&served)["CLIENT_APP_VERSION"].take();
    let version = version.as_str().unwrap().split('.').map(|part| part.parse::<u32>().unwrap());
    assert!(version.ge([1, 11, 2]));
}

#[rstest]
#[case::followed("/queries/v1/query-request?moved", "moved")]
#[case::tried_again("http://127.0.0.1:1/queries/v1/query-request", "requestId")]
#[tokio::test]
async fn a_redirected_change_runs_once_and_on_the_same_host(
    #[case] location: &'static str,
    #[case] arrives_with: &str,
) {
    let mut is_first = true;
    let rule = move |seen: &mut Seen| match seen.is_a_change() && std::mem::take(&mut is_first) {
        true => Action::Redirect(location.to_owned()),
        false => Action::Pass,
    };
    let served = Served::start(World::on_v1().await, Tuning::default(), rule).await;
    send(&*served.session(), Effect::Change, "CREATE ROLE ONCE").await.unwrap();
    let [sent] = &served.proxy.forwarded(Seen::is_a_change)[..] else { panic!("not once") };
    assert!(sent.uri.to_string().contains(arrives_with), "{}", sent.uri);
}

#[tokio::test]
async fn a_private_authority_is_trusted_once_the_bundle_names_it() {
    use tokio_rustls::rustls::ServerConfig;
    use tokio_rustls::rustls::pki_types::pem::PemObject;

    const CERTIFICATE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/keys/localhost.crt");
    let chain = vec![PemObject::from_pem_file(CERTIFICATE).unwrap()];
    let key = PemObject::from_pem_file(CERTIFICATE.replace(".crt", ".key")).unwrap();
    #[allow(deprecated, reason = "it is the provider that the client is built with")]
    let ring = tokio_rustls::rustls::crypto::ring::default_provider().into();
    let config = ServerConfig::builder_with_provider(ring).with_safe_default_protocol_versions();
    let config = config.unwrap().with_no_client_auth().with_single_cert(chain, key).unwrap();
    let acceptor = tokio_rustls::TlsAcceptor::from(std::sync::Arc::new(config));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (served, port) = (passing().await, listener.local_addr().unwrap().port().to_string());
    let upstream = ("127.0.0.1", served.address.port);
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let Ok(mut secure) = acceptor.accept(stream).await else { continue };
            let mut plain = tokio::net::TcpStream::connect(upstream).await.unwrap();
            tokio::spawn(
                async move { tokio::io::copy_bidirectional(&mut secure, &mut plain).await },
            );
        }
    });
    let with = |bundle| {
        served.session_with(&[
            ("PROTOCOL", "https"),
            ("PORT", &port),
            ("REQUESTS_CA_BUNDLE", bundle),
        ])
    };
    send(&*with(CERTIFICATE).unwrap(), Effect::Read, "SELECT 1").await.unwrap();
    let untrusted = send(&*with("").unwrap(), Effect::Read, "SELECT 1").await.unwrap_err();
    assert!(untrusted.to_string().contains("certificate"), "{untrusted}");
    assert!(with(PRIVATE_KEY).err().unwrap().contains("not a file of certificates"));
}

#[tokio::test]
#[ignore = "slow"]
async fn a_token_that_is_restricted_to_the_owner_migrates_and_says_what_it_could_not_test() {
    let served = passing().await;
    let (world, password) = (&served.world, &served.address.password);
    let as_only = async |role| {
        let token = format!("{password}:{role}");
        let settings = [("AUTHENTICATOR", "programmatic_access_token"), ("TOKEN", &*token)];
        world.controller_on(served.session_with(&settings).unwrap()).await
    };
    let refused = as_only("ANALYST").await.apply(&world.plan, Default::default(), &yes).await;
    let refused = refused.unwrap_err().to_string();
    assert!(refused.contains("tied to the role ANALYST; sign in as LOADER"), "{refused}");

    let controller = as_only("LOADER").await;
    controller.apply(&world.plan, Default::default(), &yes).await.unwrap();
    let findings = controller.validate(world.table()).await.unwrap();
    let by_grants = findings.iter().filter(|it| it.detail.contains("went by grants alone"));
    let ids = Vec::from_iter(by_grants.map(|finding| format!("{} {}", finding.id, finding.status)));
    assert_eq!(ids, ["readers passed", "internals_denied passed"]);

    world.sql("REVOKE SELECT ON VIEW SHOP.SALES.ORDERS FROM ROLE ANALYST").await;
    let findings = controller.validate(world.table()).await.unwrap();
    assert!(findings.iter().any(|it| it.detail.contains("ANALYST no longer holds SELECT")));
    controller.rollback(world.table(), None, &yes).await.unwrap();
}
