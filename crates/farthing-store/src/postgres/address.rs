//! Reads the database's URL, and decides on TLS.

use std::sync::Arc;
use std::time::Duration;

use postgres::Config;
use postgres::config::{Host, SslMode};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres_rustls::MakeRustlsConnect;
use url::Url;

pub(super) type BoxedError = Box<dyn std::error::Error + Send + Sync>;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const NETWORK_TIMEOUT: Duration = Duration::from_secs(15);

/// Where the database is, and how it is reached.
#[derive(Clone)]
pub struct Address {
    pub(super) config: Config,
    pub(super) tls: Option<MakeRustlsConnect>,
}

/// Beyond this machine, TLS with a verified certificate is required unless `sslmode=disable` says otherwise.
impl std::str::FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected postgres://user:password@host/database; leave it unset for SQLite";
        let mut url =
            Url::parse(text).ok().filter(|url| matches!(url.scheme(), "postgres" | "postgresql")).ok_or(EXPECTED)?;
        let option = |name: &str| url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned());
        let (mode, root_file) = (option("sslmode"), option("sslrootcert").filter(|file| file != "system"));
        let others: Vec<&str> = url
            .query()
            .unwrap_or_default()
            .split('&')
            .filter(|pair| !pair.starts_with("sslmode=") && !pair.starts_with("sslrootcert="))
            .collect();
        url.set_query(Some(others.join("&").as_str()).filter(|query| !query.is_empty()));

        let mut config: Config = url.as_str().parse().map_err(|_| EXPECTED)?;
        let is_local = |host: &Host| !matches!(host, Host::Tcp(name) if name != "localhost" && !name.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback()));
        let requires_tls = match mode.as_deref() {
            Some("disable") => false,
            None | Some("allow" | "prefer") => !config.get_hosts().iter().all(is_local),
            Some("require" | "verify-ca" | "verify-full") => true,
            Some(_) => return Err("expected sslmode=disable, require or verify-full"),
        };
        config.ssl_mode(if requires_tls { SslMode::Require } else { SslMode::Disable });
        config
            .application_name("farthing")
            .connect_timeout(CONNECT_TIMEOUT)
            .tcp_user_timeout(NETWORK_TIMEOUT)
            .keepalives_idle(NETWORK_TIMEOUT);
        let tls = requires_tls.then(|| build_tls_connector(root_file.as_deref())).transpose();
        Ok(Self {
            config,
            tls: tls.map_err(
                |_| "no certificates to trust: sslrootcert must name a PEM file, or the system must have some",
            )?,
        })
    }
}

fn build_tls_connector(root_file: Option<&str>) -> Result<MakeRustlsConnect, BoxedError> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = match root_file {
        None => builder.with_platform_verifier()?,
        Some(file) => {
            let mut roots = rustls::RootCertStore::empty();
            for certificate in CertificateDer::pem_file_iter(file)? {
                roots.add(certificate?)?;
            }
            builder.with_root_certificates(roots)
        }
    };
    Ok(MakeRustlsConnect::new(builder.with_no_client_auth()))
}
