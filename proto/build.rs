fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=spokewire");
    let descriptors = protox::compile(
        ["spokewire/tunnel.proto", "spokewire/peer.proto", "spokewire/konnectivity.proto"],
        ["."],
    )?;
    tonic_prost_build::configure()
        .build_transport(false)
        .codec_path("crate::codec::Codec")
        .btree_map(".")
        .bytes(".Data.data")
        // Each tunnel has a queue of these, which is as large as the largest kind.
        .boxed(".spokewire.v1.HubMessage.kind.settings")
        .boxed(".spokewire.v1.AgentMessage.kind.status")
        .compile_fds(descriptors)?;
    Ok(())
}
