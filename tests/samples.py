"""Label files as the tools write them. Each has `NAMES` in `toy.BOXES` on one image."""

import json
from xml.sax.saxutils import quoteattr

import toy

NAMES = ("кот / cat", "no")
BOM = "\ufeff"
OBJECTS = list(zip(NAMES, toy.BOXES, strict=True))


def coco(folder, file_name="a.jpg", change=lambda content: None, name="labels.json"):
    content = toy.coco_content({file_name: NAMES}, ["unused dummy", *NAMES])
    change(content)
    return toy.write(folder / name, BOM + json.dumps(content))


def voc(folder, stem="a", stated="other.jpg"):
    objects = [(name, box, False) for name, box in OBJECTS]
    header = f"<filename>{stated}</filename><path>C:\\x\\y.jpg</path>\r\n"
    xml = toy.voc_xml(objects, header)
    xml = xml.replace("<difficult>0</difficult>", "").replace("</xmax>", ".0</xmax>")
    return toy.write(folder / f"{stem}.xml", BOM + xml)


def yolo(folder):
    rows = "0 0.25 0.4375 0.33333333 0.625\r\n\r\n1 0.54166667 0.25 0.91666667 0.5 0.6 0.875\r\n"
    toy.write(folder / "labels/a.txt", BOM + rows)
    return toy.write(folder / "data.yaml", f"train: /Users/x/images\nnames:\n- {NAMES[0]}\n- no\n")


def labelme(folder, *more, **fields):
    shapes = [
        dict(label=NAMES[0], shape_type="rectangle", points=[[40, 48], [8, 8]]),
        dict(label="no", shape_type="polygon", group_id=1, points=[[52, 16], [60, 16], [60, 30]]),
        dict(label="no", shape_type="polygon", group_id=1, points=[[88, 56], [70, 56], [70, 40]]),
        *more,
    ]
    content = dict(shapes=shapes, imagePath="..\\x\\a.jpg", **fields)
    return toy.write(folder / "a.json", json.dumps(content))


def cvat(folder, more=""):
    shapes = (
        f'<box label={quoteattr(NAMES[0])} xtl="8.00" ytl="8.00" xbr="40.00" ybr="48.00"/>'
        '<polygon label="no" points="52,16;88,30;60,56"/>'
    )
    image = f'<image id="0" name="a.jpg" width="96" height="64">{shapes}{more}</image>'
    xml = f"<annotations><version>1.1</version><meta/>{image}</annotations>"
    return toy.write(folder / "annotations.xml", xml)


def region(name, box, **more):
    x0, y0, x1, y1 = (100 * value / side for value, side in zip(box, (96, 64) * 2, strict=True))
    return dict(x=x0, y=y0, width=x1 - x0, height=y1 - y0, rectanglelabels=[name], **more)


def annotation(*regions, **more):
    return dict(result=[dict(type="rectanglelabels", value=one) for one in regions], **more)


def label_studio(folder):
    annotations = [annotation(*(region(*one) for one in OBJECTS))]
    task = dict(data=dict(photo="/data/upload/3/0a1b2c3d-a.jpg"), annotations=annotations)
    return toy.write(folder / "project-3.json", json.dumps([task]))


def label_studio_short(folder):
    regions = [region(*one, original_width=96, original_height=64) for one in OBJECTS]
    task = dict(image="/data/local-files/?d=my%20set/a.jpg", id=1, label=regions)
    return toy.write(folder / "project-3.json", json.dumps([task]))


def table(folder):
    rows = [f"a.jpg,96,64,{name},{x0},{y0},{x1},{y1}" for name, (x0, y0, x1, y1) in OBJECTS]
    header = "filename,width,height,class,xmin,ymin,xmax,ymax"
    return toy.write(folder / "boxes.csv", "\n".join([header, *rows]))


WRITERS = [coco, voc, yolo, labelme, cvat, label_studio, label_studio_short, table]
