//! TLS: ring's algorithms, those that it lacks, and what a failure means.

use std::error::Error;
use std::io;
use std::sync::Once;

use p521::ecdsa::signature::hazmat::PrehashVerifier;
use ring::digest::{self, SHA256, SHA384, SHA512};
use rustls::pki_types::{
    AlgorithmIdentifier, InvalidSignature, SignatureVerificationAlgorithm, alg_id,
};
use rustls::{CertificateError, SignatureScheme};

/// ECDSA on one curve with one digest.
#[derive(Debug)]
struct Ecdsa(Curve, Digest);

#[derive(Debug)]
enum Curve {
    P256,
    P384,
    P521,
}

#[derive(Debug)]
enum Digest {
    Sha256,
    Sha384,
    Sha512,
}

/// Company proxies sign with these, and ring has none of them. TLS 1.3 uses only the first.
static WITH_SHA512: [&dyn SignatureVerificationAlgorithm; 3] = [
    &Ecdsa(Curve::P521, Digest::Sha512),
    &Ecdsa(Curve::P384, Digest::Sha512),
    &Ecdsa(Curve::P256, Digest::Sha512),
];
/// `openssl` signs with SHA-256 unless it is told otherwise, whatever the curve.
static WITH_SHORTER_DIGESTS: [&dyn SignatureVerificationAlgorithm; 2] =
    [&Ecdsa(Curve::P521, Digest::Sha256), &Ecdsa(Curve::P521, Digest::Sha384)];

impl SignatureVerificationAlgorithm for Ecdsa {
    fn verify_signature(
        &self,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let algorithm = match self.1 {
            Digest::Sha256 => &SHA256,
            Digest::Sha384 => &SHA384,
            Digest::Sha512 => &SHA512,
        };
        let hash = digest::digest(algorithm, message);
        macro_rules! verify_on {
            ($curve:ident) => {
                $curve::ecdsa::VerifyingKey::from_sec1_bytes(key).and_then(|key| {
                    key.verify_prehash(
                        hash.as_ref(),
                        &$curve::ecdsa::Signature::from_der(signature)?,
                    )
                })
            };
        }
        let verified = match self.0 {
            Curve::P256 => verify_on!(p256),
            Curve::P384 => verify_on!(p384),
            Curve::P521 => verify_on!(p521),
        };
        verified.map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        match self.0 {
            Curve::P256 => alg_id::ECDSA_P256,
            Curve::P384 => alg_id::ECDSA_P384,
            Curve::P521 => alg_id::ECDSA_P521,
        }
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        match self.1 {
            Digest::Sha256 => alg_id::ECDSA_SHA256,
            Digest::Sha384 => alg_id::ECDSA_SHA384,
            Digest::Sha512 => alg_id::ECDSA_SHA512,
        }
    }
}

/// Makes these the process's algorithms, unless a program that embeds the agent has chosen others.
pub fn install() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        // aws-lc would add post-quantum key exchange, and 30 ms to the first request.
        #[allow(deprecated)]
        let mut crypto = rustls::crypto::ring::default_provider();
        let known = &mut crypto.signature_verification_algorithms;
        known.all = [known.all, &WITH_SHA512, &WITH_SHORTER_DIGESTS].concat().leak();
        let scheme = (SignatureScheme::ECDSA_NISTP521_SHA512, &WITH_SHA512[..]);
        known.mapping = [known.mapping, &[scheme]].concat().leak();
        _ = crypto.install_default();
    });
}

/// The cause and the next step, if `error` is a failure of TLS that would come again.
pub fn explain(error: &(dyn Error + 'static)) -> Option<String> {
    let error = match find(error)? {
        rustls::Error::InvalidCertificate(error) => error,
        rustls::Error::InvalidMessage(_) => {
            return Some("it does not speak TLS. Try http:// in the base URL.".into());
        }
        _ => return None,
    };
    Some(match error {
        CertificateError::UnknownIssuer => {
            format!("its certificate is from an unknown authority. {}", how_to_trust())
        }
        CertificateError::Other(other)
            if other.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity) =>
        {
            "its certificate is marked as an authority's, which a server's must not be. Make a new \
             one with `openssl req -x509 -addext basicConstraints=critical,CA:FALSE -addext \
             subjectAltName=DNS:HOST`, and trust that one."
                .into()
        }
        CertificateError::UnsupportedSignatureAlgorithmContext { .. }
        | CertificateError::UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            "its certificate is signed in a way that is not supported. It needs one that is signed \
             with RSA, ECDSA or Ed25519, and without SHA-1."
                .into()
        }
        CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
            format!("{error}. Use a name from its subjectAltName in the base URL.")
        }
        CertificateError::ExpiredContext { .. } | CertificateError::NotValidYetContext { .. } => {
            format!("{error}. Check this computer's clock, or have the certificate renewed.")
        }
        _ => format!(
            "its certificate is not valid ({error}). Tell whoever runs the server or proxy."
        ),
    })
}

fn how_to_trust() -> &'static str {
    if cfg!(target_os = "macos") {
        "Trust that authority in Keychain Access."
    } else if std::env::var_os("SSL_CERT_FILE").is_some_and(|file| !file.is_empty()) {
        "Add that authority to the file in SSL_CERT_FILE, which replaces the system's trust store."
    } else {
        "Add that authority to the system's trust store, or set SSL_CERT_FILE."
    }
}

fn find<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a rustls::Error> {
    if let Some(found) = error.downcast_ref() {
        return Some(found);
    }
    // An I/O error leaves what it wraps out of the chain of sources.
    match error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        Some(wrapped) => find(wrapped),
        None => find(error.source()?),
    }
}
