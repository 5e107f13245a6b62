# The paper's parts on a frozen, cached ResNet-50: five kernels, IRA, attention by descriptors and
# the three-part relation head. They sit in the dense RPN and the token head of the ViT models.
_base_ = "_base_/voc_vit.py"

benchmark = dict(split=1)

# With no parameter to learn in the block, no gradient passes through it.
kernel_block = dict(type="KernelBlock", in_channels=1024, learned=False)
model = dict(
    backbone=dict(_delete_=True, type="FrozenDilatedResNet", name="resnet50.tv_in1k"),
    rpn_head=dict(type="KernelAttentionRPNHead", early_channels=64, dropouts=[0.2], extended=True),
    roi_head=dict(
        type="MultiRelationHead",
        roi_extractor=dict(_delete_=True, type="KernelRoIExtractor", kernel_block=kernel_block),
        bbox_head=dict(
            type="RelationBBoxHead",
            in_channels=1024,
            descriptor_channels=1024,
            channels=128,
            patch_channels=64,
            local_conv=False,
        ),
    ),
)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys={"bbox_head": dict(lr_mult=0.1)}))
